"""The folder of a build: what is kept, what is reused and what is removed.

Shards lie in a subfolder that is named after all that determines them. So a build never touches
those of another tree, a shard file that exists is right, and replacing the index replaces the tree.
"""

import gc
import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from octree_cli.cloud.formats.paths import SHARD_INDEX
from octree_cli.runtime.errors import DataError, DiskFullError, StrPath
from octree_cli.runtime.output import replacing, try_to_remove
from octree_cli.survey.tree import ShardedTree

log = logging.getLogger(__name__)

LOCK = "build.lock"
_SUBFOLDER = re.compile(r"(shards|scratch)-[0-9a-f]{16}")
_DRAFT = re.compile(r"\.octree-[0-9a-f]+\.part")
# Errors that a second run would meet too, so that there is nothing to resume.
_FINAL = DataError, DiskFullError, FileNotFoundError


class Workspace:
    def __init__(self, folder: Path, recipe: Any) -> None:
        self.folder = folder
        self.name = hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
        self.shards, self.scratch = folder / f"shards-{self.name}", folder / f"scratch-{self.name}"

    def remember(self, name: str, result: Any) -> None:
        with replacing(self.scratch / f"{name}.json") as file:
            file.write(json.dumps(result).encode())

    def recall(self, name: str) -> Any:
        """What an earlier run of the same command remembered, or None."""
        try:
            return json.loads((self.scratch / f"{name}.json").read_bytes())
        except FileNotFoundError, ValueError:
            return None

    def is_finished(self) -> bool:
        tree = _tree_in(self.folder)
        return bool(
            tree and tree.shard_folder == self.shards and all(map(Path.exists, tree.files()))
        )

    def prepare(self) -> None:
        _tidy(self.folder, keep=(self.shards, self.scratch))
        self.shards.mkdir(exist_ok=True)
        self.scratch.mkdir(exist_ok=True)


@contextmanager
def claiming(out: StrPath) -> Iterator[Path]:
    """Lock the output folder. Afterwards it holds only a tree, or work that can be resumed."""
    folder = Path(out).absolute()
    if folder.exists() and not folder.is_dir():
        raise DataError(f"{out}: a sharded tree is a folder, and this is a file")
    with ExitStack() as stack:
        if not folder.exists():
            folder.mkdir()
            stack.callback(_remove_if_empty, folder)
        elif not (_tree_in(folder) or _holds_only_our_work(folder)):
            raise DataError(f"{out}: this folder holds other files and no tree; name a new one")
        stack.enter_context(_locking(folder / LOCK, out))
        try:
            yield folder
        except BaseException as error:
            plans = [] if isinstance(error, _FINAL) else list(folder.glob("scratch-*/plan.json"))
            if not plans:
                _tidy(folder)
            else:
                log.info("the same command goes on from the work in %s", plans[0].parent)
            raise
        _tidy(folder)


@contextmanager
def _locking(path: Path, out: StrPath) -> Iterator[None]:
    try:
        (lock := filelock.FileLock(path, timeout=0)).acquire()
    except filelock.Timeout:
        raise DataError(f"{out}: another command is writing this folder") from None
    try:
        yield
    finally:
        # Removed after its release, it could be another build's. Windows allows no removal before,
        # and none of another's.
        is_removed = try_to_remove(path)
        lock.release()
        if not is_removed:
            try_to_remove(path)


def _tree_in(folder: Path) -> ShardedTree | None:
    with suppress(DataError):
        return ShardedTree(folder)
    return None


def _holds_only_our_work(folder: Path) -> bool:
    names = {path.name for path in folder.iterdir() if not _DRAFT.fullmatch(path.name)} - {LOCK}
    others = names - {SHARD_INDEX}
    return all(map(_SUBFOLDER.fullmatch, others)) if others else not names


def _tidy(folder: Path, keep: tuple[Path, ...] = ()) -> None:
    """Remove every subfolder of ours but the tree's."""
    tree = _tree_in(folder)
    for path in folder.iterdir():
        if not (kind := _SUBFOLDER.fullmatch(path.name)) or path in keep:
            continue
        may_be_in_use = path == tree.shard_folder if tree else (folder / SHARD_INDEX).exists()
        if kind[1] == "scratch" or not may_be_in_use:
            _remove(path)


def _remove(subfolder: Path) -> None:
    """Remove a subfolder. If Windows refuses since a file is in use, the next build tries again."""
    for is_retry in (False, True):
        if is_retry:
            gc.collect()  # a tree that was dropped keeps its shards open until then
        with suppress(OSError):
            # Under another name, it is out of reach of tasks that are still running.
            subfolder = subfolder.rename(subfolder.with_name(f"scratch-{os.urandom(8).hex()}"))
            shutil.rmtree(subfolder)
            return
    log.warning("%s could not be removed; the next build tries again", subfolder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
