"""The octree: its arrays, the build, lookups, checks and the tree file."""
