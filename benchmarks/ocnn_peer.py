"""The same tree from ocnn. As a script, the usual way to go from PLY to .npz with it:

python benchmarks/ocnn_peer.py CLOUD.ply DEPTH cpu|cuda OUT.npz
"""

import sys

import numpy as np
import ocnn
import torch


def normalised(points):
    """ocnn takes float32 in [-1, 1]."""
    shifted = points - points.min(dim=0).values
    return (shifted / shifted.max() * 1.999999 - 1).float()


def build(unit_points, depth):
    tree = ocnn.octree.Octree(depth, full_depth=0, device=unit_points.device)
    tree.build_octree(ocnn.octree.Points(unit_points))
    tree.construct_all_neigh()
    return tree


def build_batch(clouds, depth):
    """All clouds in one pass, which is quicker than merging their trees."""
    sizes = torch.tensor(list(map(len, clouds)), device=clouds[0].device)
    numbers = torch.repeat_interleave(sizes)[:, None]
    tree = ocnn.octree.Octree(depth, full_depth=0, batch_size=len(clouds), device=sizes.device)
    tree.build_octree(
        ocnn.octree.Points(torch.cat(clouds), batch_id=numbers, batch_size=len(clouds))
    )
    tree.construct_all_neigh()
    return tree


def main(cloud, depth, device, out):
    from plyfile import PlyData

    vertices = PlyData.read(cloud)["vertex"]
    points = np.column_stack([vertices[axis] for axis in "xyz"])
    tree = build(normalised(torch.from_numpy(points).to(device)), int(depth))
    arrays = {
        f"{name}_{level}": array.cpu().numpy()
        for name in ("keys", "children", "neighs")
        for level, array in enumerate(getattr(tree, name))
        if array is not None
    }
    np.savez(out, points=points, **arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])
