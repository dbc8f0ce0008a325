import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedslice.common import tables
from fedslice.common.errors import UserError
from fedslice.common.quantities import parse_quantity
from fedslice.common.tables import parse_table, read_table, write_csv

CLEAN = "cpu_limit,ram_limit,delay\n0.5,256M,1250.25\n2,4096M,3.125\n1.5,512M,7\n"
EXPECTED = {"cpu_limit": [0.5, 2, 1.5], "ram_limit": [256, 4096, 512], "delay": [1250.25, 3.125, 7]}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
AS_PEOPLE_SAVE_IT = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " ").replace("\n", " \n").replace("delay ", "delay"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250"),
    "thousands commas": CLEAN.replace("1250.25", '"1,250.25"'),
    "thousands spaces": EUROPEAN.replace("1250", "1\N{NO-BREAK SPACE}250"),
    "header in words": CLEAN.replace("cpu_limit,ram_limit,delay", " CPU Limit ,RAM-limit,DELAY"),
    "title": "Results, second run\n\n" + CLEAN,
    "padded title": "Results;;\nExported;2024-01-31;\n;;\n" + EUROPEAN,
    "Excel's sep line": "sep=;\n" + EUROPEAN,
    "empty rows": CLEAN.replace("\n2,", "\n\n  \n,,\n2,") + "\n,,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "Kubernetes sizes": CLEAN.replace("0.5,", "500m,").replace("4096M", "4Gi"),
    "other order and an extra column": 'note,delay,ram_limit,cpu_limit\n"a, b\nc",1250.25,256M,.5\n'
    "x,3.125,4096M,2\n,7e0,0.5G,1.5\n",
}


def table_of(text):
    return parse_table(text.encode(), "kpi.csv")


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form):
    table = table_of(AS_PEOPLE_SAVE_IT[form])
    assert {name: table.numbers(name).tolist() for name in EXPECTED} == EXPECTED
    assert table.unit("ram_limit") == "MiB"


def test_parquet_reads_like_text(tmp_path):
    frame = pd.DataFrame(EXPECTED | {"ram_limit": ["256M", "4Gi", "512Mi"], "gap": [1, None, 3]})
    frame.to_parquet(tmp_path / "kpi.parquet")
    table = read_table(tmp_path / "kpi.parquet")
    assert {name: table.numbers(name).tolist() for name in EXPECTED} == EXPECTED
    np.testing.assert_array_equal(table.numbers("gap"), [1, np.nan, 3])


def test_an_empty_cell_between_single_spaces_shifts_nothing():
    table = table_of("delay(ms) cell sinr\n20 5C4 6 \n30  7 \n")
    assert table.numbers("sinr").tolist() == [6, 7]
    assert table.unit("delay(ms)") == "ms"


def test_one_column_and_one_row_are_tables_too():
    assert table_of("mean delay\n1\n2\n").numbers("mean delay").tolist() == [1, 2]
    assert table_of("Some title\na,b\n1,2\n").numbers("b").tolist() == [2]


def test_empty_cells_are_nan_and_keep_their_rows():
    values = table_of("a,b\n1,\n2,n/a\n3,NaN\n4,5\n").numbers("b")
    np.testing.assert_array_equal(values, [np.nan, np.nan, np.nan, 5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "kpi.csv is empty"),
        ("a,b\n", "kpi.csv has a header and no rows"),
        ("1,2\n3,4\n", "no header"),
        ("Title\n\na,b\n1,2\n \n3,slow\n", "kpi.csv, row 6, column 'b': 'slow' is not a number"),
        ("a,b\n1,2\n3,-inf\n", "row 3, column 'b': '-inf' is infinite"),
        ("a,b\n1,2\n3,1e999\n", "row 3, column 'b': '1e999' is infinite"),
        ("a;b\n1;2\n3;1.234\n", "row 3, column 'b': '1.234' may mean 1.234 or 1234"),
        ("a\tb\n1\t1,234\n", "row 2, column 'b': '1,234' may mean"),
        ("a;b\n1;0,5\n2;0,25\n3;0.5\n", "row 4, column 'b': '0.5' is not a number where"),
        (
            "a,b\n1,256M\n2,268435456\n",
            "row 3, column 'b': '256M' is a size and '268435456' is not",
        ),
        ("a,b\n1,256M\n2,256m\n", "'256M' is a size and '256m' is not"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3: expected 2 cells and found 3"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 3: expected 3 cells and found 2"),
        ("a,b\n1,0,5\n2,1,5\n3,2,5\n", "row 2: it has more cells than the header has names"),
        ("a,b\n1,2\n3,4\nTotal,6\n", "row 4 is a 'Total' row"),
        ("a,b,b\n1,2,3\n", "has 2 columns named 'b'"),
        ("a,bb\n1,2\n", "has no column 'b'; did you mean 'bb'"),
        ("a," + ",".join(f"c{i}" for i in range(2000)) + "\n", "the limit is 2,000"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message):
    with pytest.raises(UserError, match=message):
        table_of(text).numbers("b")


def test_files_that_are_not_tables_are_named(tmp_path):
    (tmp_path / "wide.csv").write_text(CLEAN, encoding="utf-16")
    (tmp_path / "cut.parquet").write_bytes(b"PAR1 and no more")
    with (tmp_path / "huge.csv").open("wb") as sparse:
        sparse.truncate(tables.MAX_BYTES + 1)
    for name, message in [
        ("wide.csv", "not UTF-8"),
        ("cut.parquet", "damaged Parquet"),
        ("huge.csv", "the limit is 2 GiB"),
        ("absent.csv", "No such file"),
    ]:
        with pytest.raises(UserError, match=message):
            read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("text", "value"),
    [("4Gi", 4096), ("256M", 256), ("512Ki", 0.5), ("500m", 0.5), ("0,5", 0.5), ("1.250", 1.25)],
)
def test_typed_quantities(text, value):
    assert parse_quantity(text) == value


@pytest.mark.parametrize("text", ["", "nan", "inf", "1,250", "4 apples", "1..2"])
def test_typed_nonsense_is_refused(text):
    with pytest.raises(UserError):
        parse_quantity(text)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_any_number_survives_a_decimal_comma(values):
    text = "a;b\n" + "".join(f"0,5;{value!r}\n".replace(".", ",") for value in values)
    assert table_of(text).numbers("b").tolist() == values


def test_written_text_stays_text_in_a_spreadsheet(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "-2.5", 'a,"b"', "<script>"]
    write_csv(pd.DataFrame({"=name": cells, "value": [-1, 2, 3, 4, 5, np.nan]}), tmp_path / "o.csv")
    with (tmp_path / "o.csv").open(newline="") as file:
        names, values = zip(*csv.reader(file), strict=True)
    assert names == ("'=name", "'=1+1", "'@SUM(A1)", "'-2+3", "-2.5", 'a,"b"', "<script>")
    assert values == ("value", "-1", "2", "3", "4", "5", "")
