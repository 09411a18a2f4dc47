"""A sharded build: claims a folder and a cluster, and runs the stages."""

from typing import NamedTuple

from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.runtime.errors import StrPath
from octree_cli.survey.request import Request, needing_dask, states_of

with needing_dask():
    from octree_cli.survey.dask_cluster import connect
    from octree_cli.survey.stages import Build
    from octree_cli.survey.workspace import LOCK, claiming


class Outcome(NamedTuple):
    engines: list[str]  # that built the shards
    reused: int  # shards that an earlier run had built


def build_in_shards(request: Request, out: StrPath) -> Outcome:
    inputs = states_of(request.clouds)
    if request.selection:
        files = (CloudFile(path, request.columns) for path in request.clouds)
        request.selection.require_fields(file.head() for file in files)
    with claiming(out) as folder, connect(request.cluster, folder / LOCK) as cluster:
        build = Build(request, inputs, folder, cluster)
        reused = len(list(build.work.shards.glob("points-*.npz")))
        return Outcome([] if build.work.is_finished() else build.run(), reused)
