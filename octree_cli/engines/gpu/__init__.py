"""The CuPy engine. Its kernels are in `cuda/`."""
