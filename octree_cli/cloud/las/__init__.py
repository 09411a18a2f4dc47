"""A LAS file in memory, kept as bytes so that what this program does not understand survives."""
