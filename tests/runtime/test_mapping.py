"""Where a file may be filled through mappings."""

import os
import sys
from types import SimpleNamespace

import psutil
import pytest

from octree_cli.runtime import mapping, memory, parallel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux maps its outputs")

SUITED = {"release": "6.18.4-generic", "fstype": "ext4", "threads": 4, "free": 1 << 30}
UNSUITED = [{"release": "6.8.0"}, {"fstype": "btrfs"}, {"threads": 2}, {"free": 1 << 20}]


@pytest.mark.parametrize("change", [{}, *UNSUITED], ids=str)
def test_only_a_suited_system_maps(tmp_path, monkeypatch, change):
    system = SimpleNamespace(**SUITED | change, mountpoint=tmp_path)
    monkeypatch.setattr(os, "uname", lambda: system)
    monkeypatch.setattr(psutil, "disk_partitions", lambda: [system])
    monkeypatch.setattr(parallel, "THREADS", system.threads)
    monkeypatch.setattr(memory, "available", lambda: system.free)
    monkeypatch.setattr(mapping, "_is_ext4", mapping._is_ext4.__wrapped__)
    with (tmp_path / "out").open("w+b") as file:
        assert mapping.suits(file) == (not change)
