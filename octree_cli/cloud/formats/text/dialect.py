"""How a file separates its fields and writes its numbers."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_NUMBER = re.compile(
    r"(?ai)[-+]?(?:(?:\d+(?:\.\d*|,\d+)?|[.,]\d+)(?:[ed][-+]?\d+)?"
    r"|nan(?:\(\w*\))?|inf(?:inity)?|1\.#\w+)"
)
COMMENT = re.compile(r"\s*(?:#(?!N/A|[A-Z/0]+[!?])|//|%)+")  # but not a spreadsheet's #VALUE!
FORMULA = re.compile(r"'*[=+@\t-].")  # text that a spreadsheet would run, after any apostrophes


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


class Dialect(NamedTuple):
    separator: str = " "  # a space stands for any run of spaces and tabs
    decimal_mark: str = "."

    @property
    def other_decimal_mark(self) -> str:
        return "," if self.decimal_mark == "." else "."

    def split(self, line: str) -> list[str]:
        """A line's fields, without their quotes and padding."""
        if self.separator == " ":
            fields = re.findall(r'(?:"[^"]*")*[^ \t\r]+|(?:"[^"]*")+', line)
        else:
            mark = re.escape(self.separator)
            fields = re.findall(rf'((?: *(?:"[^"]*")+)?[^{mark}]*){mark}', line + self.separator)
        return [field.strip(" \t\r").strip('"') for field in fields]

    def with_decimal_mark_of(self, values: Iterable[str]) -> "Dialect":
        """The first mark in the values decides; a row with the other one is then an error."""
        marks = (mark for value in filter(is_number, values) for mark in ".," if mark in value)
        return self._replace(decimal_mark=next(marks, "."))


def guess_dialect(lines: list[str]) -> Dialect:
    """The separator that gives the most rows of numbers, and among those the fewest words."""

    def merit(dialect: Dialect) -> tuple[int, int]:
        rows = [[is_number(f) for f in dialect.split(line) if f] for line in lines]
        rows = [row for row in rows if sum(row) >= 3]
        return len(rows), sum(2 * sum(row) - len(row) for row in rows)

    return max((Dialect(s) for s in ";\t|, " if s == " " or s in "".join(lines)), key=merit)
