"""Benchmarks of `octree` beside its peers. Run `python -m benchmarks --help`.

A suite is a module with default `CLOUDS` and `SIZES`, its `CASES` by name, and a function
`measure(name, sample, options)` that returns a `timing.Line`, or None if the case does not apply.
"""
