"""`load`: a tree from a file, or from a folder of shards."""

from pathlib import Path

from octree_cli.errors import StrPath, blaming
from octree_cli.storage.npz_reader import Archive
from octree_cli.storage.treefile import StoredTree


def load(path: StrPath, *, check: bool = False, device: str = "auto") -> StoredTree:
    """Open a tree file or folder. Its arrays are mapped read-only, or inflated when first used.

    Shapes and types are always checked; `check` also verifies checksums and every invariant.
    `device` is where the tree's searches run.
    """
    with blaming(path):
        if Path(path).is_dir():
            from octree_cli.sharded.tree import ShardedTree

            tree: StoredTree = ShardedTree(path)
        else:
            tree = StoredTree(path, Archive(path))
        if check:
            tree.verify()
    tree.device, tree.verified = device, check
    return tree
