"""`build` beside ocnn, and beside pykdtree or, on the GPU, a copy of the bytes.

ocnn builds the same tree, and pykdtree a k-d tree. The copy moves as many bytes as the input and
the result hold, and peak memory is given over those bytes too.
"""

import tracemalloc
from functools import partial

import octree_cli
from benchmarks import peers
from benchmarks.timing import Call, race_calls

CLOUDS, SIZES = ["scan", "terrain", "station"], ["1M", "10M"]
CASES = {
    "depth-10": {"depth": 10},
    "default-depth": {},
    "leaf-16": {"depth": 21, "leaf_size": 16, "neighbours": False},
}


def _result_and_peak(work, device):
    """The bytes of the tree, and the most that were in use while it was built."""
    if device == "gpu":
        import cupy

        with cupy.cuda.using_allocator((pool := cupy.cuda.MemoryPool()).malloc):
            result = sum(array.nbytes for array in work().large_arrays().values())
        cupy.cuda.Device().synchronize()
        peak = pool.total_bytes()
        pool.free_all_blocks()
        return result, peak
    work()  # loads the kernels
    tracemalloc.start()
    try:
        result = sum(array.nbytes for array in work().large_arrays().values())
        return result, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _copy(size):
    """Each byte of a copy moves twice."""
    import cupy

    source, target = (cupy.cuda.alloc(size // 2) for _ in range(2))
    return lambda: target.copy_from_device(source, size // 2)


def measure(name, sample, options):
    points, device = sample.put(sample.points), sample.device
    ours = partial(octree_cli.build, points, **CASES[name])
    result, peak = _result_and_peak(partial(ours, device=device), device)
    moved = points.nbytes + result
    if device == "gpu":
        others = [peers.Peer("copy", "cupy", partial(_copy, moved), in_process=True)]
    else:
        others = [peers.pykdtree_build(points)]
    if name == "depth-10":
        others.insert(0, peers.ocnn_build([points], 10, in_process=device == "gpu"))
    line = race_calls(Call(ours, others), device, options)
    line.cells.append(f"peak memory {(points.nbytes + peak) / moved:.2f} of input and result")
    return line
