"""Standard streams that are closed, or that nobody reads."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell")


def shell(line, **environment):
    command = f'set -o pipefail; octree() {{ "$0" -m octree_cli "$@"; }}; {line}'
    return subprocess.run(
        ["bash", "-c", command, sys.executable],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("redirection", ["| true", "2>&1 | true", ">&- 2>&-"])
def test_the_exit_code_and_the_output_do_not_depend_on_a_reader(
    octree, tmp_path, redirection, unbuffered
):
    line = (
        f"octree distance torus.ply trefoil.xyz --tolerance 0 --device cpu -o d.ply {redirection}"
    )
    assert shell(line, PYTHONUNBUFFERED=unbuffered).returncode == 3
    assert (tmp_path / "d.ply").exists()
    assert shell(f"octree info missing.ply {redirection}").returncode == 1


@pytest.mark.parametrize(
    "line", ["build -", "info -", "convert - -o a.ply", "neighbours out.npz --node -"]
)
def test_closed_standard_input_is_named(octree, line):
    failed = shell(f"octree {line} <&-")
    assert failed.returncode == 1 and failed.stderr.endswith("standard input is closed\n")
    assert failed.stderr.count("\n") == 1


def test_ctrl_c_in_a_finalizer_still_stops_the_command():
    program = """
import time
from octree_cli.cli import main

class Interrupted:
    def __del__(self):
        raise KeyboardInterrupt

def work():
    try:
        Interrupted()
        for _ in range(2000):
            time.sleep(0.01)
    except KeyboardInterrupt:
        return 130

main.signal.signal(main.signal.SIGINT, main.signal.default_int_handler)
main.run = work
main.main()
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (130, "")
