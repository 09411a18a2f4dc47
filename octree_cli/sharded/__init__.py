"""Trees built and stored in shards. `build` has the stages, and `tree` reads the result."""
