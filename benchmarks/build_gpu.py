"""`build()` on the GPU, device arrays in and out, beside ocnn and beside the cost of its bytes."""

import cupy
from common import finished, installed, race, report

from octree_cli import build
from octree_cli.bench import synthetic
from octree_cli.engines import choice

CASES = [
    ("scan", 1_000_000, 10, 0, True),
    ("scan", 10_000_000, 10, 0, True),
    ("terrain", 10_000_000, 10, 0, True),
    ("station", 10_000_000, 10, 0, True),
    ("scan", 100_000_000, 10, 0, True),
    ("scan", 10_000_000, 21, 16, False),
]


def measure(shape, count, depth, leaf_size, neighbours):
    pool = cupy.cuda.MemoryPool()  # a new one, so that its size is this case's peak
    cupy.cuda.set_allocator(pool.malloc)
    points = cupy.asarray(synthetic.cloud(shape, count))

    def ours():
        return build(points, depth, leaf_size, neighbours)

    moved = points.nbytes + sum(array.nbytes for array in ours().large_arrays().values())
    peak = pool.total_bytes() / moved
    source, target = (cupy.cuda.alloc(moved // 2) for _ in range(2))  # each byte moves twice
    times = race({"octree": finished(ours)}, runs=21)
    times |= race({"copy": finished(lambda: target.copy_from_device(source, moved // 2))}, runs=21)
    if installed("ocnn") and not leaf_size:
        import ocnn_peer
        import torch

        unit = ocnn_peer.normalised(torch.from_dlpack(points))
        times |= race({"ocnn": finished(lambda: ocnn_peer.build(unit, depth))})
    case = f"{shape} {count:,}, depth {depth}, leaf size {leaf_size}"
    report(case, times, f"peak memory {peak:.2f}x input and result")


if __name__ == "__main__":
    print(choice.choose("gpu").hardware())
    for case in CASES:
        measure(*case)
