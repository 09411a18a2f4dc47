import ast
import pickle
import re

import pytest

from octree_cli import DataError, Option, read_points
from octree_cli.cli.options import as_flag
from octree_cli.runtime.checksum import PACKAGE


def test_advice_is_data_and_each_caller_spells_it(tmp_path):
    (path := tmp_path / "{braces}.xyz").write_text("1 0.5 0.5 3.5\n2 1.5 0.5 3.5\n3 1.5 1.5 3.5\n")
    with pytest.raises(DataError) as caught:
        read_points(path)
    error = pickle.loads(pickle.dumps(caught.value))  # as it comes from a Dask worker
    assert str(error.cause) == f"{path}: column 1 may be x or a point number"
    assert [advice.options for advice in error.advice] == [[Option("columns", "2,3,4")]]
    assert str(error).endswith("as in columns='2,3,4'")
    assert error.text(as_flag).endswith("as in --columns 2,3,4")


def test_the_library_names_no_flag():
    files = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "cli"]
    nodes = (node for path in files for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    flags = [text for text in texts if re.search(r"(?<![\w-])--?[a-z][a-z-]*(?![\w=(])", text)]
    assert [text for text in flags if "--" in text or re.search(r" -[a-z] ", text)] == []
