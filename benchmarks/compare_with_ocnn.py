"""Checks keys, children and neighbours against ocnn, which builds this tree by other means."""

import itertools

import numpy as np
import ocnn_peer
import torch

from octree_cli import build
from octree_cli.bench import synthetic

for shape, depth in itertools.product(synthetic.SHAPES, (3, 7, 10)):
    points = synthetic.cloud(shape, 200_000)
    ours = build(points, depth)
    # Cell centres are exact in float32, so ocnn's own rounding plays no part.
    centres = (ours.cube.cells(points, depth) + 0.5) / 2 ** (depth - 1) - 1
    theirs = ocnn_peer.build(torch.from_numpy(centres).float(), depth)
    for level in range(1, depth + 1):
        start, stop = ours.level_offsets[level : level + 2]
        keys = ours.keys[start:stop] >> 3 * (depth - level)
        np.testing.assert_array_equal(keys, theirs.keys[level])
        rows = ours.neighbours[start:stop]
        np.testing.assert_array_equal(np.where(rows < 0, -1, rows - start), theirs.neighs[level])
        if level < depth:
            first = ours.first_child[start:stop]
            families = np.where(first < 0, -1, (first - stop) // 8)
            np.testing.assert_array_equal(families, theirs.children[level])
    print(f"{shape}, depth {depth}: all {ours.node_count:,} nodes agree")
