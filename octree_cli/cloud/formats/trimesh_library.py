"""trimesh, which reads STL and writes STL and OBJ."""

from octree_cli.runtime.errors import DataError

try:
    import charset_normalizer  # noqa: F401 (trimesh needs it for bytes that are not UTF-8)
    import trimesh
except ImportError:
    raise DataError(
        "this format needs trimesh; run: pip install trimesh charset-normalizer"
    ) from None

__all__ = ["trimesh"]
