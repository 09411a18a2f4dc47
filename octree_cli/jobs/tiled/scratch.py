"""The tasks of a job and their files. Results are kept on disk, so that a second run resumes."""

import json
import logging
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from octree_cli.runtime import progress
from octree_cli.runtime.output import try_to_remove
from octree_cli.survey.dask_cluster import Cluster
from octree_cli.survey.request import ClusterSettings
from octree_cli.survey.workspace import Workspace, claiming

log = logging.getLogger(__name__)


_BYTES_PER_POINT = 300  # at a task's peak, for the costliest job
_USUAL_POINTS = 1 << 20  # larger tasks gain nothing
_ROOM_FOR_HALOS = 3  # times a task's own points


class Scratch:
    def __init__(
        self, folder: Path, recipe: Any, cluster: Cluster, settings: ClusterSettings
    ) -> None:
        """`recipe` is everything else that determines the files; another recipe starts afresh."""
        self.cluster, self.most_points = cluster, cluster.fitting(_BYTES_PER_POINT)
        usual = min(self.most_points // (1 + _ROOM_FOR_HALOS), _USUAL_POINTS)
        self.task_points = settings.shard_points or usual
        self.most_points = max(self.most_points, 2 * self.task_points)
        self._work = Workspace(folder, (recipe, folder, self.task_points))
        self._work.prepare()
        if self._work.recall("plan"):
            log.info("going on from the work of an earlier run")
        self._work.remember("plan", True)

    def folder(self, name: str) -> Path:
        (path := self._work.scratch / name).mkdir(exist_ok=True)
        return path

    def remove(self, name: str) -> None:
        shutil.rmtree(self._work.scratch / name, ignore_errors=True)

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """The result of `work`, now or in an earlier run, as JSON gives it back."""
        if (remembered := self._work.recall(name)) is None:
            remembered = _as_json([work()])  # in a list, since the result may be None
            self._work.remember(name, remembered)
        return remembered[0]

    def run(
        self,
        name: str,
        label: str,
        tasks: Sequence[Callable[[], Any]],
        subjects: Sequence[str] = (),
        is_stale: Callable[[int], bool] = lambda _: False,
        used_up: Sequence[str] = (),
    ) -> list[Any]:
        """The results of tasks that write files. As in `once`, finished ones are not run again.

        `used_up` has a file for each task, which is removed once that is done.
        """
        names = [f"{name}-{place}" for place in range(len(tasks))]
        results = list(map(self._work.recall, names))
        left = [place for place, own in enumerate(results) if own is None or is_stale(place)]
        log.info("%s: %s task%s", label, f"{len(left):,}", "s" * (len(left) != 1))
        waiting = [tasks[place] for place in left], subjects and [subjects[place] for place in left]
        with progress.task(label):
            for index, result in self.cluster.as_done(label.split()[0], *waiting):
                results[left[index]] = _as_json([result])
                self._work.remember(names[left[index]], results[left[index]])
                if used_up:
                    try_to_remove(Path(used_up[left[index]]))
        return [own[0] for own in results]

    def ask[Result](self, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
        """The results of quick tasks that only read. They are not kept."""
        return self.cluster.each("ask", tasks)


@contextmanager
def claiming_scratch(folder: Path) -> Iterator[Path]:
    """Lock the work folder. It exists only while a run goes on or can be resumed."""
    try:
        with claiming(folder) as claimed:
            yield claimed
    finally:
        with suppress(OSError):
            folder.rmdir()


def _as_json(result: Any) -> Any:
    """The result as it comes back from JSON, so that a first run sees what a resumed one does."""
    return json.loads(json.dumps(result))
