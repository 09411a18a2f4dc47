"""Whether work is large enough for a GPU. Its size is its points times an effort for each."""

from octree_cli.runtime.parallel import THREADS

SORT, SEARCH, SURFACE = 1, 6, 200

# A call must repay its launches and copies. A process must also repay the GPU's start, in which
# every core could have worked.
LEAST_FOR_A_CALL = 21_000
LEAST_FOR_A_PROCESS = 1_500_000 * THREADS


def of_search(k: int | None) -> int:
    """Of a search for the `k` nearest, or with None for those within a radius."""
    return max(SEARCH, SEARCH * (k or 0) // 16)
