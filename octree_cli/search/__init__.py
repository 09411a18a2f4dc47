"""Exact neighbour searches. `searcher` has the steps, and the engines have the kernels."""
