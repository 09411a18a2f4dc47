"""The public classes and functions. Their methods may call any layer below."""
