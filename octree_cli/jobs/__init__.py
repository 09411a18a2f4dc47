"""What people do with a scan: a module for each job, and `pipeline`, which runs them on files."""
