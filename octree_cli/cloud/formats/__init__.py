"""Point cloud files. `reading` and `writing` choose the module for each format."""
