"""Timing the engines, and generated clouds to time them on."""
