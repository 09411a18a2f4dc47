"""Defaults that the commands show without importing the jobs."""

NEIGHBOURS = 16
DEVIATIONS = 2.0
MIN_NEIGHBOURS = 2
NOISE_CLASS = 7  # LAS's "low point (noise)"
MIN_POINTS = 3  # of each epoch, in a cylinder
