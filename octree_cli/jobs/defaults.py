"""Defaults that the commands show without importing the jobs."""

NEIGHBOURS = 16
DEVIATIONS = 2.0
MIN_NEIGHBOURS = 2
