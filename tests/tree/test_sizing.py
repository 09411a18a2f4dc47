"""Trees that do not fit, and the choice of an engine."""

import numpy as np
import pytest

from octree_cli import TooLargeError, build
from octree_cli.bench import synthetic
from octree_cli.runtime import memory
from octree_cli.tree import builder, sizing
from octree_cli.tree.options import Options

POINTS = synthetic.cloud("scan", 100_000)


def test_too_little_memory_names_options_that_fit(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 100_000_000)
    with pytest.raises(TooLargeError) as refusal:
        build(POINTS, 10, device="cpu")
    assert refusal.match("1,948,225 nodes and takes 251 MB, but the CPU has 100 MB of memory free")
    assert refusal.match("would fit with depth=8 or with neighbours=False")
    assert build(POINTS, 8, device="cpu").depth == 8
    assert build(POINTS, 10, neighbours=False, device="cpu").depth == 10


def test_more_nodes_than_int32_can_number(device, monkeypatch):
    monkeypatch.setattr(sizing, "MAX_INDEX", 1_000_000)
    with pytest.raises(TooLargeError, match="int32 can number only"):
        build(POINTS, 10, device=device)


@pytest.mark.parametrize(
    ("own_group", "folder", "files"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/hidden",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_containers_limit_counts_less_its_page_cache(
    tmp_path, monkeypatch, own_group, folder, files
):
    limit, usage, cache = files
    (tmp_path / "own").write_text(f"{own_group}\n")
    (tmp_path / folder).mkdir()
    (tmp_path / folder / limit).write_text("5000\n")
    (tmp_path / folder / usage).write_text("3000\n")
    (tmp_path / folder / "memory.stat").write_text(f"anon 2500\n{cache} 500\n")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    assert memory.available() == 2500


def test_auto_leaves_a_gpu_that_is_too_small_and_gpu_does_not(cupy):
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + 100_000_000)
    try:
        assert isinstance(builder.build_somewhere(POINTS, Options(10), "auto").keys, np.ndarray)
        assert isinstance(builder.build_somewhere(POINTS, Options(5), "auto").keys, cupy.ndarray)
        with pytest.raises(TooLargeError, match="the GPU has"):
            build(POINTS, 10, device="gpu")
    finally:
        pool.set_limit(0)
