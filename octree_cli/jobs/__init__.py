"""What people do with a scan. Each job takes an (n, 3) array or a tree, and serves both engines."""
