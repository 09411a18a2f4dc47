import io
import json
import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from octree_cli import DeviceError, read_points
from octree_cli.cli import main
from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.cloud.formats.source import Part
from octree_cli.engines.gpu import probe

SAMPLES = Path(__file__).parents[1] / "sample_data"

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def _require_gpu():
    try:
        probe.gpu_engine()
    except DeviceError as reason:
        pytest.skip(str(reason))


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu":
        _require_gpu()
    return request.param


@pytest.fixture
def cupy():
    _require_gpu()
    import cupy

    return cupy


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_chunks(monkeypatch):
    """Streams hold 700 rows at a time."""
    monkeypatch.setattr(CloudFile.chunks, "__defaults__", (True, Part(chunk_rows=700)))
    monkeypatch.setattr("octree_cli.cloud.formats.writing.BATCH", 700)
    monkeypatch.setattr("octree_cli.cloud.formats.text.fields.BATCH", 700)


@pytest.fixture
def read(tmp_path):
    """Writes a file and reads its points."""

    def read(content, columns=None, name="cloud.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_points(tmp_path / name, columns)

    return read


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def records(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def rows(self):
        assert self.code == 0, self.err
        return [line.split("\t") for line in self.out.splitlines()]


@pytest.fixture
def octree(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds the samples and out.npz, a tree of the knot."""
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PYTHONPATH", str(SAMPLES.parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)

    def run(line, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        return Outcome(main.run(shlex.split(line)), *capsys.readouterr())

    assert run("build trefoil.xyz -d 4 --device cpu").code == 0
    return run


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """The address of a Dask cluster of two workers."""
    from support.dask_cluster import separate_programs

    with separate_programs(tmp_path_factory.mktemp("cluster")) as address:
        yield address
