"""Files as people save them."""

import io

import numpy as np
import pandas as pd
import pytest
from cases import DATA
from numpy.testing import assert_array_equal

from vgmm_numpyro.files.columns import Columns
from vgmm_numpyro.files.formats import read_sheet

CLEAN = "a,b\n1.5,20\n-3.25,40\n5,60\n7,80\n"
VALUES = [[1.5, 20], [-3.25, 40], [5, 60], [7, 80]]


def read(data, header=None, sheet=None, decimal=None):
    columns = Columns(
        read_sheet(data if isinstance(data, bytes) else data.encode(), header, sheet, None), decimal
    )
    return columns.measurements(None, []), columns.notes


@pytest.mark.parametrize(
    ("text", "note"),
    [
        *[(CLEAN.replace(",", separator), "") for separator in (",", ";", "\t", "|", " ", ", ")],
        (CLEAN.replace(",", ";").replace(".", ","), ""),
        (CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\r"), ""),
        (CLEAN.replace("\n", "\n\n,\n"), ""),
        (CLEAN.replace("-", "\u2212"), ""),
        (CLEAN.replace("0\n", "0,\n"), ""),
        ("# " + CLEAN.replace(",", " "), ""),
        ("a b\n1 1.5 20\n2 -3.25 40\n3 5 60\n4 7 80\n", "numbers the rows"),
        (CLEAN.replace("0\n", "0,3 Jan 2020 10 h\n").replace("b", "b,day"), "holds text"),
        ("\ufeff" + CLEAN, ""),
        (CLEAN.encode("utf-16"), ""),
        (CLEAN + "Total,200\nMean,50\n", "totals or footnote from line 6"),
        (CLEAN + "\n10.25,200\n", "line 7, the sum of the others"),
        (CLEAN.replace("b\n", "b\nminutes,minutes\n"), "and 3 on"),
        (CLEAN.replace("b\n", "b\nlangleys,degrees F\n"), "and 3 on"),
        ("PatientID,a,b\n7,1.5,20\n7,-3.25,40\n90,5,60\n31,7,80\n", "numbers the rows"),
        ("n,a,b\n101,1.5,20\n102,-3.25,40\n103,5,60\n104,7,80\n", "numbers the rows"),
        (CLEAN.replace("0\n", '0,"seen\nat 10, 11, and 12"\n').replace("b", "b,c"), "holds text"),
        ("sep=:\n" + CLEAN.replace(",", ":"), ""),
        (CLEAN + "NA,#N/A\n", ""),
        (CLEAN + "\nSource: a survey\n", "footnote from line 7"),
        (CLEAN.replace("b\n", "b\nmm,(kg/m2)\n"), "line 1 as the header, and 3 on"),
        (CLEAN.replace("0\n", '0,"two\nlines"\n').replace("b", "b,note"), "holds text"),
        ("n,a,b\n3,1.5,20\n1,-3.25,40\n4,5,60\n2,7,80\n", "numbers the rows"),
        ("Survey, 2020\n\n" + CLEAN, "line 3 as the header"),
        ("Température,\n,\n".encode("cp1252") + CLEAN.encode(), "line 3 as the header"),
        (CLEAN.replace("\n", ",\n"), "it is empty"),
        (CLEAN.replace("\n", ',"x, y"\n'), "holds text"),
        ('"",a,b\n4,1.5,20\n9,-3.25,40\n2,5,60\n3,7,80\n', "numbers the rows"),
        ("id,a,b\n1,1.5,20\n2,-3.25,40\n3,5,60\n4,7,80\n", "numbers the rows"),
    ],
)
def test_files_as_people_save_them(text, note):
    table, notes = read(text)
    assert_array_equal(table.values, VALUES)
    assert table.names == ("a", "b")
    assert note in "".join(notes) if note else not notes


@pytest.mark.parametrize("header", ["", "0,1\n", "a,2020\n", "2020,2021\n"])
def test_header_that_is_absent_or_numeric(header):
    assert_array_equal(read(header + CLEAN[4:])[0].values, VALUES)


def test_header_can_be_declared():
    assert read(("400,410\n" + CLEAN[4:]), True)[0].names == (
        "400",
        "410",
    )
    assert len(read(("0,1\n" + CLEAN[4:]), False)[0].values) == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows of numbers"),
        ("a,b\n", "no rows of numbers"),
        (CLEAN.replace("40", "4O"), "line 3, column 'b': '4O' is not a finite number"),
        (CLEAN.replace("1.5", "l.5"), "line 2, column 'a'"),
        (CLEAN.replace("40", "inf"), "line 3, column 'b'"),
        (CLEAN + "7,8,9\n", "line 6 has 3 cells"),
        ("5.1x,4.2\n" + CLEAN[4:], "line 1, column 'x0'"),
        ("a;b\n980;5\n1.025;6\n", "line 3, column 'a': '1.025' is ambiguous"),
        (CLEAN + "7\n", "line 6 has 1 cells"),
        ("a\n1,5\n2,5\n", "line 2 has 2 cells"),
        ("a;b\n1,234;5\n2,345;6\n", "line 2, column 'a': '1,234' is ambiguous"),
        ("a;b\n1,5;1.234\n2,5;6\n", "line 2, column 'b': '1.234' is ambiguous"),
        ('a,b,c\n1,2,"x\n3,4,y\n5,6,z\n', "line 2 .* quote"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not text"),
        (b"PK\x03\x04 cut", "workbook"),
        ("sep=", "no rows of numbers"),
        (b"PAR1 cut", "Parquet"),
        (CLEAN.replace("40", "4_0"), "'4_0' is not a finite number"),
        ("1,5 20\n3,2 40\n5,1 60\n", "several numbers; pass --separator"),
        ('a,b,c\n1,2,"x\n3,4,y\n5,6,"z"\n', "line 2 .* quote"),
    ],
)
def test_unclear_files_are_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def written(write, **options):
    file = io.BytesIO()
    write(file, **options)
    return file.getvalue()


WAYS = {
    "parquet": lambda t: written(t.set_index(t.index**2).to_parquet),
    "parquet with an empty row": lambda t: written(t.reindex(range(len(t) + 1)).to_parquet),
    "parquet of text": lambda t: written(t.astype("string").to_parquet),
    "xlsx": lambda t: written(t.to_excel),
    "xlsx off the corner": lambda t: written(t.to_excel, index=False, startrow=3, startcol=2),
    "xlsx without a header": lambda t: written(t.to_excel, index=False, header=False),
    "European": lambda t: (
        "Mesures, \xe9t\xe9\n\n".encode("cp1252") + t.to_csv(sep=";", decimal=",").encode()
    ),
    "quoted decimal commas": lambda t: t.to_csv(decimal=",", index=False),
    "Unicode text": lambda t: t.to_csv(sep="\t", index=False, lineterminator="\r\n").encode(
        "utf-16"
    ),
    "all quoted, no header": lambda t: t.to_csv(index=False, header=False, quoting=1),
    "aligned": lambda t: t.to_string(index=False),
    **{
        f"gaps as {gap}": lambda t, gap=gap: t.to_csv(na_rep=gap)
        for gap in ("NA", "#N/A", "NULL", "-", ".", "?")
    },
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["faithful", "penguins"])
def test_real_tables_saved_in_every_way(name, way):
    table = pd.read_csv(DATA / f"{name}.csv")
    assert_array_equal(read(WAYS[way](table))[0].values, table.select_dtypes("number"))


@pytest.mark.parametrize("first", ["5.1,NA", ",4"])
def test_a_first_row_with_a_gap_is_no_header(first):
    values = read(f"{first}\n{CLEAN[4:]}")[0].values
    assert (len(values), np.isnan(values).sum()) == (5, 1)


def test_sheets():
    with pd.ExcelWriter(file := io.BytesIO()) as book:
        pd.DataFrame({"Read me": ["first"]}).to_excel(book, sheet_name="About", index=False)
        for name in ("one", "two"):
            pd.DataFrame({name: [1.5, 2.5]}).to_excel(book, sheet_name=name, index=False)
        pd.DataFrame({"many": range(9)}).to_excel(book, sheet_name="Lookup")
        book.sheets["Lookup"].sheet_state = "hidden"
    table, notes = read(file.getvalue())
    assert (table.names, notes) == (("one",), ["read the sheet 'one'; --sheet picks another"])
    assert read(file.getvalue(), sheet="two")[0].names == ("two",)


def test_accents_and_repeated_names():
    for encoding in ("utf-8", "cp1252"):
        names = read(CLEAN.replace("a,b", "\xb5m,\xb5m").encode(encoding))[0].names
        assert names == ("\xb5m", "\xb5m_2")


@pytest.mark.parametrize(
    "text", ['0.5,"3,750"', '0.5,"3,750.0"', "0,5;3.750,0", "0,5;3\xa0750", "0.5;3'750"]
)
def test_thousands_that_cannot_be_decimals(text):
    separator = ";" if ";" in text else ","
    assert_array_equal(
        read(f"a{separator}b\n{text}\n7{separator}980\n")[0].values, [[0.5, 3750], [7, 980]]
    )


def test_a_calculation_at_the_side_is_left_out():
    table, notes = read("a,b,,,\n3.6,79,,mean,3.49\n1.8,54,,sd,1.14\n" + "2.5,60,,,\n" * 40)
    assert (table.names, len(table.values)) == (("a", "b"), 42)
    assert "left out 'x4': it has no name and few values" in notes


def test_a_declared_decimal_mark_settles_doubt():
    assert_array_equal(read("a;b\n3,600;1.079\n", decimal=",")[0].values, [[3.6, 1079]])
    assert_array_equal(read("a;b\n3,600;1.079\n", decimal=".")[0].values, [[3600, 1.079]])
    assert "took the points in 'b' as decimal" in read("a;b\n181;3.750\n")[1][0]


def test_an_index_and_merged_cells_can_name_groups():
    table = pd.DataFrame({"month": [5, 5, 6, 6], "day": list("abcd"), "x": [1.5, 2.5, 0.5, 9]})
    table = table.set_index(["month", "day"])
    for data in (written(table.to_parquet), written(table.to_excel)):
        columns = Columns(read_sheet(data, None, None, None))
        assert columns.categories("month", unknown_allowed=False) == ["5", "5", "6", "6"]
    assert read(written(table.to_parquet))[0].names == ("x",)
