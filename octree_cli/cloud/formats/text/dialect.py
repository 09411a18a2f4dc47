"""How a file separates its fields and writes its numbers."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_NUMBER = re.compile(
    r"(?ai)[-+]?(?:(?:\d+(?:\.\d*|,\d+)?|[.,]\d+)(?:[ed][-+]?\d+)?"
    r"|(?-i:NA)|nan(?:\(\w*\))?|inf(?:inity)?|1\.#\w+)"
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

    @property
    def marks(self) -> tuple[int, int]:
        """The separator and the decimal mark as bytes, for the kernels."""
        return ord(self.separator), ord(self.decimal_mark)

    def split(self, line: str) -> list[str]:
        """A line's fields, without their quotes and padding."""
        if self.separator == " ":
            fields = re.findall(r'(?:"[^"]*")+[^ \t\r]*|[^ \t\r]+', line)
        else:
            mark = re.escape(self.separator)
            fields = re.findall(rf'((?: *(?:"[^"]*")+)?[^{mark}]*){mark}', line + self.separator)
        return [field.strip(" \t\r").strip('"') for field in fields]

    def with_decimal_mark_of(self, values: Iterable[str]) -> Dialect:
        """The dialect with the first decimal mark that occurs in the values."""
        marks = (mark for value in filter(is_number, values) for mark in ".," if mark in value)
        return self._replace(decimal_mark=next(marks, "."))


def guess_dialect(lines: list[str]) -> Dialect:
    """The separator that gives the most rows of numbers.

    Among those, one other than a space that fits a header row wins, and then the fewest words.
    """

    def merit(dialect: Dialect) -> tuple[int, bool, int]:
        fields = [dialect.split(line) for line in lines]
        rows = [[is_number(field) for field in row if field] for row in fields]
        fits_header = len(set(map(len, fields))) == 1 and not any(rows[0])
        rows = [row for row in rows if sum(row) >= 3]
        fewest_words = sum(2 * sum(row) - len(row) for row in rows)
        return len(rows), fits_header and dialect.separator != " ", fewest_words

    return max((Dialect(s) for s in ";\t|, " if s == " " or s in "".join(lines)), key=merit)
