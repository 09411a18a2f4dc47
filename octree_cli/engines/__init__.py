"""The CPU and GPU engines, which supply memory and kernels, and transfers between them."""
