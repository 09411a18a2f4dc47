"""The examples in the README and the manual run."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/commands.md", "docs/python.md", "docs/jobs.md"]
)
def test_examples_run(page, tmp_path):
    (tmp_path / "sample_data").symlink_to(ROOT / "sample_data")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)
    examples = [(language, code) for language, code in blocks if "pip install" not in code]
    assert examples
    octree = f'set -eo pipefail; octree() {{ {shlex.quote(sys.executable)} -m octree_cli "$@"; }}\n'
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    for language, code in examples:
        command = (
            ["bash", "-c", octree + code] if language == "sh" else [sys.executable, "-c", code]
        )
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert run.returncode == 0, code + run.stderr
