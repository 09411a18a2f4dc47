"""What the tree's integer types can hold."""

MAX_DEPTH = 21
MAX_DEPTH_OF_SHORT_KEYS = 10
MAX_INDEX = 2**31 - 1
