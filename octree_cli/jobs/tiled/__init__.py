"""Jobs on a cluster, in memory that does not grow with the survey. `pipeline` has the stages."""
