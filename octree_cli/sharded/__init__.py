"""Trees built and stored in shards. `stages` has the stages, and `tree` reads the result."""
