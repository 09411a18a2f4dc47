"""Point clouds with their fields and reference systems, and the files that hold them."""
