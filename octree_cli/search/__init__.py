"""Exact neighbour searches. `kinds` has the steps, and the engines have the kernels."""
