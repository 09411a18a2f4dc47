"""trimesh, which reads STL and writes STL and OBJ."""

from octree_cli.runtime.errors import DataError

try:
    import trimesh
except ImportError:
    raise DataError("this format needs trimesh; run: pip install trimesh") from None

__all__ = ["trimesh"]
