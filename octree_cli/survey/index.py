"""Writing the index, which makes a folder of shards a tree."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.formats.paths import SHARD_INDEX
from octree_cli.runtime.arrays import Array
from octree_cli.survey import files
from octree_cli.survey.layout import Layout
from octree_cli.survey.plan import TreeSpec
from octree_cli.survey.shard import Shard
from octree_cli.tree.file import header_arrays


def write_index(
    shard_folder: Path,
    spec: TreeSpec,
    system: ReferenceSystem | None,
    field_arrays: dict[str, Array],
    shards: list[Shard],
    layout: Layout,
    level_stats: NDArray[np.int64],
    has_neighbours: bool,
    is_compressed: bool,
) -> None:
    own = {
        **layout._asdict(),
        "shard_boxes": np.array([shard.boxes for shard in shards]),
        "shard_folder": np.array(shard_folder.name),
        "is_float32": np.array(spec.point_size == 4),
        "has_neighbours": np.array(has_neighbours),
        "is_compressed": np.array(is_compressed),
    }
    header = header_arrays(spec, system, level_stats, layout.level_offsets())
    files.save(shard_folder.with_name(SHARD_INDEX), own | field_arrays | header)
