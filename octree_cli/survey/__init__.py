"""Trees built on Dask and stored in shards: `stages` builds them and `tree` opens them."""
