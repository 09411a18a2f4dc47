"""Whether work is large enough for a GPU. The sizes are where it draws level on H100 machines."""

from octree_cli.runtime.parallel import THREADS

# A call must repay its launches and copies. These are the fewest points that do.
LEAST_TO_LIST = 700  # the neighbours within a radius, or the points in a cylinder
LEAST_TO_SEARCH = 1_200
LEAST_TO_QUERY = 2_200  # with a second cloud, or only to count
LEAST_FOR_MANY_STEPS = 3_000  # a search, and then statistics or a fit
LEAST_FOR_A_SURFACE = 4_000  # its mesh, or its consistent normals
LEAST_TO_BUILD = 7_500
LEAST_TO_SPACE = 11_000
LEAST_TO_SORT = 26_000  # which is most of a build at a given depth
LEAST_TO_CLUSTER = 37_000

# A process must also repay the GPU's start, in which every core could have worked. Its work is
# its points times an effort for each.
LEAST_FOR_A_PROCESS = 1_500_000 * THREADS
SORT = 1
LIGHT_SEARCH = 5
SEARCH = 8
CYLINDERS = 40
FIT = 100
SURFACE = 500

_USUAL_K = 16


def most_nodes_to_copy(points: int) -> int:
    """A larger tree takes longer to copy back than to make on the CPU."""
    return 2 * points + 1_500_000


def of_search(k: int | None, usual: int = SEARCH) -> int:
    """Of a search for the `k` nearest, or with None for those within a radius."""
    return max(usual, usual * (k or 0) // _USUAL_K)


def least_for(k: int | None, usual: int = LEAST_TO_SEARCH) -> int:
    """Long lists repay a call sooner."""
    return usual * SEARCH // of_search(k)
