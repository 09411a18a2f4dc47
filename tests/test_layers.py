"""Imports point one way, as docs/design.md says."""

import re
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "octree_cli"
TREES = "tree|steps|builder|loading|lookup|region|check|storage|sharded|search|jobs"


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("engines", f"{TREES}|formats|cli|click|rich"),
        ("formats", f"{TREES}|cli|click|rich"),
        ("storage", "sharded|search|jobs|cli|click|rich"),
        ("sharded", "search|jobs|cli|click|rich"),
        ("search", "jobs|formats|cli|click|rich"),
        ("jobs", "cli|click|rich"),
    ],
)
def test_a_layer_imports_none_above_it(folder, forbidden):
    opening = r"(?:from|import) (?:octree_cli\.)?|from octree_cli import .*\b"
    imports = rf"(?m)^ *(?:{opening})(?:{forbidden})\b"
    sources = {path: path.read_text("utf-8") for path in (PACKAGE / folder).rglob("*.py")}
    assert sources
    assert [name for name, text in sources.items() if re.search(imports, text)] == []
