"""Text tables as people and programs save them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octree_cli import DataError
from octree_cli.cloud.formats.text import rows

POINTS = [[1.5, -2.25, 3.125], [4.75, 5.5, -6.25], [-7.5, 8.25, 9.75]]


def table(row, above="", below="", decimal="."):
    lines = [
        row.format(*(str(value).replace(".", decimal) for value in point), id=number)
        for number, point in enumerate(POINTS, 1)
    ]
    return above + "\n".join(lines) + "\n" + below


PLAIN = table("{} {} {}")


SAME_POINTS = {
    "spaces": PLAIN,
    "no last line end": PLAIN.rstrip(),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "mixed line ends": "1.5 -2.25 3.125 a\r4.75 5.5 -6.25 b\r\r\n-7.5 8.25 9.75 c\n",
    "BOM": "\ufeff" + PLAIN,
    "UTF-16": table("{}\t{}\t{}", "X\tY\tZ\n").encode("utf-16"),
    "Ctrl-Z": PLAIN + "\x1a",
    "aligned": table("   {}\t\t{}   \t{}  "),
    "commas": table("{},{},{}"),
    "padded commas": table("{} , {} ,{},0.5"),
    "trailing separator": table("{};{};{};"),
    "bars": table("{}|{}|{}"),
    "decimal commas, spaces": table("{} {} {}", decimal=","),
    "decimal commas, semicolons": table("{};{};{}", "\ufeffX;Y;Z\n", decimal=","),
    "decimal commas, quoted": table('"{}","{}","{}"', "x,y,z\n", decimal=","),
    "titles": table("{} {} {} 7", "Site 12 north\nScanned 3 12 2024 by 2\n\nOffset: 1 2\n"),
    "title that mentions x y z": table("{} {} {}", "Exported x y z coordinates\n"),
    "comments and empty rows": "# a\n" + PLAIN.replace("\n", "\n\n// b\n  \n% c\n"),
    "comment after the values": table("{} {} {} # fine"),
    "empty spreadsheet rows": table("{},{},{}\n,,", "Survey,,\n,,\nx,y,z\n", ",,\n"),
    "header and units": table("{id};{2};{1};{0}", "No;Z (m);Y (m);X (m)\n;m;m;m\n"),
    "survey names": table('{id},{1},{0},{2},"oak, old"', "Point,Northing,Easting,Elevation,Code\n"),
    "prefixed names": table("0.5 {} {} {}", "time pos_x pos_y pos_z\n"),
    "commented header": table("{id} {} {} {} 0.1", "# columns: id x y z intensity\n"),
    "name with a space": table("{1} {0} {2} 0.1", "//Y X Z Scalar field\n"),
    "header, then count": table("{};{};{};0.5", "//X;Y;Z;Planarity (r=0.5)\n3\n"),
    "empty cells": table("\t{}\t{}\t{}\t", "name\tx\ty\tz\tnote\n"),
    "foreign header of three": table("{};{};{}", "Rechts;Hoch;Höhe\n"),
    "prose of four words": table("{} {} {} 0.5", "# made by our scanner\n"),
    "rows that end in a separator": table("{id},{},{},{},", "i,x,y,z\n"),
    "joined files with a BOM each": table("\ufeff{} {} {}"),
    "a missing label": table("P{id}\t{}\t{}\t{}\t7\toak").replace("P3", ""),
    "pandas index": table("{id},{},{},{}", ",x,y,z\n"),
    "labels first": table("P{id} {} {} {}"),
    "Latin-1 words": table("{} {} {} H\xf6he", "Ma\xdfe\n").encode("latin-1"),
    "ragged notes": "1.5 -2.25 3.125 old oak\n4.75 5.5 -6.25\n-7.5 8.25 9.75 wall\n",
    "joined files": "x,y,z\n1.5,-2.25,3.125\nx,y,z\n4.75,5.5,-6.25\n-7.5,8.25,9.75\n",
    "PTS blocks": "1\n1.5 -2.25 3.125 -900\n2\n4.75 5.5 -6.25 1 2 3 4\n-7.5 8.25 9.75 1 2 3 4\n",
    "exponents": "+15e-1 -.225E+1 3125D-3\n4.75 5.5 -6.25\n-7.5 8.25 9.75\n",
}


@pytest.mark.parametrize("case", SAME_POINTS)
@pytest.mark.parametrize("chunk", [rows.CHUNK, 16])
def test_reads_like_a_clean_file(read, monkeypatch, case, chunk):
    monkeypatch.setattr(rows, "CHUNK", chunk)
    np.testing.assert_array_equal(read(SAME_POINTS[case]), POINTS, strict=True)


@pytest.mark.parametrize(
    "row",
    [
        '"512,004.5","5,403,007",9.75',
        "512.004,5;5.403.007;9,75",
        "512\xa0004,5\t5\xa0403\xa0007\t9,75",
    ],
)
def test_thousands_separators(read, row):
    assert read(f"{row}\n{row}\n").tolist() == [[512004.5, 5403007, 9.75]] * 2


def test_decimal_commas_that_first_appear_late(read):
    assert read("1;2;3\n" * 200 + "1,5;2;3\n")[-1].tolist() == [1.5, 2, 3]


def test_spellings_of_not_finite(read):
    points = read("1 2 3\nnan NaN -nan(ind)\ninf -Infinity +INF\n1.#IND -1.#QNAN0 1e999\n")
    nan, inf = np.nan, np.inf
    np.testing.assert_array_equal(points[1:], [[nan] * 3, [inf, -inf, inf], [nan, nan, inf]])


@settings(max_examples=60)
@given(
    values=st.lists(st.floats(allow_nan=False), min_size=3, max_size=3),
    style=st.sampled_from(["{!r}", "{:.18e}", "{:.3f}", "{:.10f}", "{:.30f}", "{:g}", "{:.15g}"]),
)
def test_numbers_are_rounded_as_python_rounds_them(read, values, style):
    words = [style.format(value) for value in values]
    assert read(" ".join(words)).tobytes() == np.array([float(word) for word in words]).tobytes()


def test_a_file_of_many_chunks(read):
    points = np.random.default_rng(0).normal(size=(60_000, 3)) * 1000
    lines = [" ".join(map(repr, point)) for point in points.tolist()]
    lines[30_000] += "\n\n# halfway"
    np.testing.assert_array_equal(read("\n".join(lines)), points)
    lines[50_000] = "1 2 three"
    with pytest.raises(DataError, match="line 50003: z is 'three'"):
        read("\n".join(lines))


@pytest.mark.parametrize("columns", ["id,y,x,z", "3,2,4", "point,northing,easting,elevation,code"])
def test_columns_option(read, columns):
    assert read(table("{id},{1},{0},{2}"), columns).tolist() == POINTS


def test_column_numbers_overrule_a_header_and_names_may_not(read):
    content = table("{1},{0},{2}", "x,y,z\n")
    assert read(content, "2,1,3").tolist() == POINTS
    with pytest.raises(DataError, match="header row disagrees"):
        read(content, "y,x,z")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("a,b,c\n", "no points"),
        ("1 2\n3 4\n", "three numbers"),
        (b"\1\2\3\4\0" * 9, "not text"),
        (PLAIN + "1.5 2", "line 4: 2 values, where 3"),
        ("1.5 2.5\n" + PLAIN, "line 1: 2 values, where 3"),
        ("1.5 2.5 oops\n" + PLAIN, "line 1: z is 'oops'"),
        (PLAIN + "1 2 34 5 6\n", "line 4: 5 values, where 3"),
        (table("{} {} {} 0.5", below="1 3 0.5\n"), "line 4: 3 values, where 4"),
        (table("{},{},{}", "x,y,z\n1,,3\n"), "line 2: y is empty"),
        (table("{},{},{}", below="#N/A,2,3\n"), "line 4: x is '#N/A'"),
        (PLAIN + "1,234 2 3\n", "line 4: x is '1,234', but the decimal mark"),
        (PLAIN + "1.2.3 2 3\n", "line 4: x is '1.2.3'"),
        (table("a,{},{},{}", 'n,x,y,z\n7,"two\nlines",1,2,3\n'), "line 2: a quoted field"),
        (table("a,{},{},{},ok", "n,x,y,z,m\n", "Lot,7,1,2,3,ok\n"), "line 5: 6 values, where 5"),
        pytest.param("1.5 " * 20_000, "line 1: over 65,536 bytes long", id="one long line"),
        (table("0.5 {} {} {}", "GPS time X Y Z\n"), "does not place x, y and z"),
        ("1.5 2.5 3.5 oak\n1.5 2.5 3.", "line 2: cut short"),
        ("5\n" + PLAIN, "line 1: declares 5 points, but 3 follow"),
        ("2\n1 2 3 4 5\n1 2 3", "line 3: cut short"),
        (table("{id} {} {} {}"), "column 1 may be x or a point number"),
        (table("{},{},{}", decimal=","), "commas may separate columns or mark decimals"),
        (table("{},{},{}", "x,y,z\n", decimal=","), "commas may separate columns or mark decimals"),
        ("1001 0.5 0.5 300\n1005 1.5 0.5 300\n", "column 1 may be x or a point number"),
        (table("0.5;{};{};{}", "Zeit;Rechts;Hoch;Höhe\n"), "does not name x, y and z"),
        (table("0.5 {} {} {}", "# t px py pz\n"), "does not name x, y and z"),
        (table("{},{},{}", "0,1,2\n"), "line 1: this may be a point or pandas"),
        (table("{},{},{}", "x,y,intensity\n"), "does not place x, y and z"),
        (table("{0},{1},{2},{0}", "x,y,z,X\n"), "several columns are named x"),
        (table("P{id},{},{},{}", below="#4,1,2,3\n"), "line 4: this may be a comment or a point"),
        (table("P{id},{},{},{}", below="Total,1,2,3\n"), "line 4: the row 'Total'"),
        ("ncols 3\nnrows 3\ncellsize 1\n" + PLAIN, "Esri ASCII grid"),
    ],
)
def test_faults_and_ambiguities_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(DataError, match=rf"cloud\.txt: .*{cause}"):
        read(content)


def test_an_unknown_extension_is_text_only_with_columns(read):
    with pytest.raises(DataError, match=r"if it is a table of text.*, give columns"):
        read(table("p {} {} {}"), name="cloud.dat")
    assert read(PLAIN, "x,y,z", name="cloud.dat").tolist() == POINTS
    assert read(PLAIN, name="CLOUD.XYZ").tolist() == POINTS


@settings(max_examples=300)
@given(st.text('0123456789 \t\n\n\r,;."-+e#xyzn', max_size=40), st.sampled_from(["", PLAIN]))
def test_any_text_gives_points_or_a_data_error(read, noise, above):
    try:
        points = read(above + noise)
    except DataError as error:
        assert "cloud.txt" in str(error)
    else:
        assert points.shape[1] == 3
        assert 0 < len(points) <= len((above + noise).splitlines())
