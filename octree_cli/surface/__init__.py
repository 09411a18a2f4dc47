"""From points to a surface: consistent normals, and screened Poisson reconstruction."""
