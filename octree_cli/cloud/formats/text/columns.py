"""Which columns of a table are x, y and z."""

import re

from octree_cli.cloud.formats.text.dialect import COMMENT, Dialect, is_number
from octree_cli.runtime.errors import DataError, Option, OptionError, Phrase

# For each axis, its names from the most to the least certain.
_NAMES = (
    ("x", "easting", "east", "e", "longitude", "lon", "long", "lng"),
    ("y", "northing", "north", "n", "latitude", "lat"),
    ("z", "elevation", "elev", "height", "altitude", "alt", "h"),
)
_FILLER = re.compile(
    r"\(.*?\)|\[.*?\]|(?<![a-z])(?:coord(?:inate)?s?|pos(?:ition)?|points?|cartesian|utm"
    r"|[cm]?m|ft|feet|met(?:er|re)s)(?![a-z])|[\W_]"
)
ADVICE = Phrase("say which columns are x, y and z, as in {}", Option("columns", "2,3,4"))


def named_axes(names: list[str]) -> list[int | None]:
    """The column of each axis, where one has its name. "X (m)" and "pos_x" count as "x"."""
    bare = [_FILLER.sub("", re.sub(r"(?<=[a-z])(?=[XYZ]$)", " ", name).lower()) for name in names]
    found = [next((name for name in axis if name in bare), None) for axis in _NAMES]
    if all(found) and (twice := [name for name in found if name and bare.count(name) > 1]):
        raise DataError(f"several columns are named {twice[0]}", ADVICE)
    return [bare.index(name) if name else None for name in found]


def chosen_axes(columns: str, from_header: list[int] | None) -> list[int]:
    """The axes that `columns` gives. Numbers overrule a header; names must agree with it."""
    names = [name.strip() for name in columns.split(",")]
    if all(name.isdecimal() for name in names):
        axes = [int(name) - 1 for name in names]
        if len(set(axes)) == len(axes) == 3 and 0 <= min(axes) <= max(axes) < 1 << 16:
            return axes
    elif len(axes := [axis for axis in named_axes(names) if axis is not None]) == 3:
        if from_header not in (None, axes):
            raise DataError(
                Phrase("the header row disagrees with {}", Option("columns", columns)), ADVICE
            )
        return axes
    expected = "names in order, such as id,x,y,z, or three numbers"
    raise OptionError(Phrase("{} takes {}, not {!r}", Option("columns"), expected, columns))


def header_names(line: str, dialect: Dialect, model: list[str]) -> tuple[list[str], bool]:
    """The names in a line above rows like `model`, and whether they line up with its columns."""
    filled = 1 + max(column for column, field in enumerate(model) if field)
    width = len(model) if dialect.separator == " " else filled  # a separator may end each row
    line = _uncommented(line)
    names = dialect.split(line)
    if dialect.separator == " " and len(names) != width:
        is_listed = re.search(r"[,;\t]|\S  ", line.strip())  # then a name may hold a space
        line = re.sub(r"\(.*?\)|\[.*?\]", "", line).strip()
        names = re.split(r"\s*[,;\t]\s*|\s{2,}" if is_listed else r"\s+", line)
    return names, len(names) == width or (dialect.separator != " " and len(names) > width)


def header_axes(line: str, dialect: Dialect, model: list[str], is_needed: bool) -> list[int] | None:
    """The axes that a line above rows like `model` names, if it is their header."""
    names, lines_up = header_names(line, dialect, model)
    try:
        found = named_axes(names)
    except DataError:
        if is_needed:
            raise
        return None
    axes = [axis for axis in found if axis is not None]
    is_reordered = sorted(axes) == [0, 1, 2] and axes != [0, 1, 2]
    if len(axes) == 3 and (lines_up or is_reordered):
        return axes
    if len(axes) == 3:
        # A title may mention "x y z". That is harmless if the rows leave no choice.
        has_choice = sum(map(is_number, model)) > 3
        is_unclear = axes != sorted(axes) or (has_choice and axes != [0, 1, 2])
    else:
        is_unclear = len(axes) == 2 and lines_up
    if is_unclear and is_needed:
        raise DataError(
            f"the header row {_uncommented(line)[:80]!r} does not place x, y and z", ADVICE
        )
    return None


def unnamed_axes(rows: list[list[str]], line_above: str, dialect: Dialect) -> list[int]:
    """The first three numeric columns. It is an error if the sample rows allow another reading."""
    columns = list(zip(*rows, strict=True))
    numeric = [i for i, column in enumerate(columns) if all(map(is_number, column))]
    if len(numeric) > 3 and _is_foreign_header(line_above, dialect, len(columns)):
        raise DataError(f"the header row {line_above[:80]!r} does not name x, y and z", ADVICE)
    whole = [all(re.fullmatch(r"[-+]?\d+", v) for v in columns[i]) for i in numeric]
    first = [int(value) for value in columns[numeric[0]]] if whole[0] else []
    counts_up = len(first) > 2 and first == list(range(first[0], first[0] + len(first)))
    is_unique = len(set(first)) == len(first)
    stands_out = not any(whole[1:3] if is_unique else whole[1:4])  # beside fractions
    if len(numeric) > 3 and whole[0] and (counts_up or stands_out):
        raise DataError(f"column {numeric[0] + 1} may be x or a point number", ADVICE)
    fractions = [value for column in columns[1:6:2] for value in column]
    if dialect.separator == "," and whole[:6] == [True] * 6 and all(map(str.isdigit, fractions)):
        raise DataError(
            "the commas may separate columns or mark decimals",
            Phrase(
                "save the file with another separator, or give {} if the numbers are whole",
                Option("columns", "1,2,3"),
            ),
        )
    if numeric[2] - numeric[0] != 2:
        raise DataError("the first three columns of numbers are not side by side", ADVICE)
    return numeric[:3]


def _is_foreign_header(line: str, dialect: Dialect, width: int) -> bool:
    """Whether the line is a header for `width` columns, though it does not name the axes."""
    names = dialect.split(_uncommented(line))
    if len(names) != width or not all(names[1:]) or any(map(is_number, names)):
        return False
    # A comment of as many words as there are columns is most often prose.
    is_prose = dialect.separator == " " and COMMENT.match(line)
    return not is_prose or set("xyz") <= {name[-1:].lower() for name in names}


def _uncommented(line: str) -> str:
    """The line without the "# " or "# columns: " that may lead a header."""
    mark = COMMENT.match(line)
    return re.sub(r"^\s*[^\s,;|]+:\s", "", line[mark.end() if mark else 0 :])
