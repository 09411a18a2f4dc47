"""Text tables of points. Ascii PLY and PCD use the same parser."""
