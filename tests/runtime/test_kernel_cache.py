"""What makes kernels compile again, tried on a copy of the package."""

import ast
import os
import shutil
import subprocess
import sys

import pytest

from octree_cli.runtime.checksum import PACKAGE
from octree_cli.runtime.kernel_cache import SHARED_SOURCES

RUN_A_KERNEL = """
import numpy as np
from octree_cli.engines.cpu.points import gather
from octree_cli.runtime.checksum import package_checksum
gather(np.arange(6.0), np.array([1]), out := np.zeros(3))
assert out.tolist() == [3, 4, 5]
print(len(gather.stats.cache_hits), package_checksum(), type(gather._cache).__name__)
"""


@pytest.fixture
def run(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "octree_cli", ignore=shutil.ignore_patterns("__pycache__"))

    def run(changed=None, first=""):
        if changed:
            with (tmp_path / "octree_cli" / changed).open("a") as file:
                file.write("\n")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-c", first + RUN_A_KERNEL]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


def test_only_a_kernels_own_sources_compile_it_again(run):
    changes = (
        None,
        "cli/main.py",
        "engines/gpu/cuda/sort.cu",
        "space/morton.py",
        "engines/cpu/bits.py",
    )
    hits, checksums, _ = zip(*map(run, changes), strict=True)
    assert hits == ("0", "1", "1", "0", "0")
    assert len(set(checksums)) == len(changes)


def test_without_a_private_name_of_numba_its_own_cache_is_used(run):
    renamed = """
from numba.core.caching import Cache
Cache._new_name = Cache._load_overload
del Cache._load_overload
def load_overload(self, signature, context):
    context.refresh()
    return self._new_name(signature, context)
Cache.load_overload = load_overload
"""
    (first, _, cache), (second, _, _) = run(first=renamed), run(first=renamed)
    assert (first, second, cache) == ("0", "1", "FunctionCache")


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", ["empty", "changed"])
def test_a_damaged_cache_is_made_again(run, tmp_path, suffix, damage):
    run()
    (file,) = (tmp_path / "cache").rglob(f"*.{suffix}")
    data = file.read_bytes()
    middle = len(data) // 2
    file.write_bytes(b"" if damage == "empty" else data[:middle] + bytes(64) + data[middle + 64 :])
    assert [run()[0], run()[0]] == ["0", "1"]


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on the size of files")
def test_a_cache_that_cannot_be_written_costs_only_time(run, capfd):
    small_files = """
import resource, sys
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, resource.RLIM_INFINITY))
"""
    assert [run(first=small_files)[0], run()[0], run()[0]] == ["0", "0", "1"]
    assert "kernels cannot be cached in" in capfd.readouterr().err


def test_kernels_import_only_what_their_cache_watches():
    shared = {file for pattern in SHARED_SOURCES for file in PACKAGE.glob(pattern)}
    kernels = [path for path in PACKAGE.rglob("*.py") if "\n@kernel" in path.read_text("utf-8")]
    assert kernels
    for path in kernels:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("octree_cli"):
                module = PACKAGE.parent.joinpath(*node.module.split("."))
                file = (
                    module / f"{node.names[0].name}.py"
                    if module.is_dir()
                    else module.with_suffix(".py")
                )
                assert file in shared or file.parent == path.parent, (path, node.module)


def test_the_commands_settings_leave_scipy_usable():
    code = "from octree_cli.cli.main import trim_start_up as t; t(); import scipy.linalg as s; "
    assert subprocess.check_output([sys.executable, "-c", code + "print(s.det([[2]]))"]) == b"2.0\n"
