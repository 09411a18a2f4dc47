"""What the client learns from the sorted runs: where to cut them, and which depth fits."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from octree_cli.engines import choice
from octree_cli.runtime import parallel
from octree_cli.runtime.limits import MAX_DEPTH
from octree_cli.survey import files, plan, runs
from octree_cli.survey.cuts import Keys, even_cuts
from octree_cli.survey.dask_cluster import Cluster
from octree_cli.survey.plan import Bucket, Span, TreeSpec
from octree_cli.tree.sizing import fitting_depth, level_offsets


def buckets(
    cluster: Cluster, scratch: Path, spec: TreeSpec, first_rows: list[int], points: int, most: int
) -> list[Bucket]:
    """Buckets of at most `most` points. `first_rows` has the first input row of each run."""
    groups = parallel.blocks(len(first_rows), -(-len(first_rows) // cluster.threads))

    def ask_runs(question: Callable[[Path, range, Keys], Any], edges: Keys) -> list[Any]:
        tasks = [partial(question, scratch, range(g.start, g.stop), edges) for g in groups]
        return cluster.each("histogram", tasks)

    def count_below(edges: Keys) -> Any:
        return sum(ask_runs(runs.count_below, edges))

    cuts = even_cuts(count_below, points, spec.depth, spec.leaf_size, most)
    stretches = np.concatenate(ask_runs(runs.stretches, plan.edges_for(cuts, spec.depth)))
    return plan.buckets(plan.cut(Span(0, 8**spec.depth, 0), cuts), stretches, first_rows)


def depth_that_fits(cluster: Cluster, scratch: Path, deepest: list[Bucket]) -> int:
    """The default depth, from buckets that were sorted at the greatest depth."""
    found = cluster.each("count", [partial(_occupied, scratch, bucket) for bucket in deepest])
    per_level = np.sum([counts for _, _, counts in found], axis=0)
    shifts = 3 * np.arange(MAX_DEPTH, 0, -1)
    for (_, last, _), (first, _, _) in pairwise(found):
        per_level -= (last ^ first) >> shifts == 0  # both buckets counted that node
    return fitting_depth(level_offsets(per_level.tolist()), sum(b.points for b in deepest))


def _occupied(scratch: Path, bucket: Bucket) -> tuple[int, int, list[int]]:
    """A bucket's first and last key, and the nodes that hold its points on each level."""
    keys = np.concatenate(
        [
            files.mapped(plan.run_file(scratch, run), "keys")[0][start:stop].copy()
            for run, _, start, stop in bucket.stretches
        ]
    )
    keys.sort()
    splits = choice.cpu_engine().count_splits(keys, MAX_DEPTH, 0)
    return int(keys[0]), int(keys[-1]), splits.per_level
