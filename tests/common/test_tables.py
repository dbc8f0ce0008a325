import bz2
import csv
import gzip
import io

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedslice.common import table_limits
from fedslice.common.errors import UserError
from fedslice.common.tables import parse_table, read_table, write_csv, write_table

CLEAN = "cpu_limit,ram_limit,delay\n0.5,256Mi,1250.25\n2,4096Mi,3.125\n1.5,512Mi,7\n"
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
    "a separator at the end of some rows": CLEAN.replace("25\n", "25,\n"),
    "aligned with spaces": "cpu_limit   ram_limit  delay  \n0.5         256Mi      1250.25\n"
    "  2         4096Mi     3.125 \n1.5         512Mi      7\n",
    "bars in text": CLEAN.replace("\n", ",gnb|upf\n").replace("delay,gnb|upf", "delay,route"),
    "an index with no name": ",cpu_limit,ram_limit,delay\na,0.5,256Mi,1250.25\n"
    "b,2,4096Mi,3.125\nc,1.5,512Mi,7\n",
    "a name on two lines": CLEAN.replace("cpu_limit", '"cpu\nlimit"'),
    "Kubernetes sizes": CLEAN.replace("0.5,", "500m,").replace("4096Mi", "4Gi"),
    "other order and an extra column": 'note,delay,ram_limit,cpu_limit\n"a, b\nc",1250.25,256Mi,.5'
    "\nx,3.125,4096Mi,2\n,7e0,0.5Gi,1.5\n",
}


def table_of(text):
    return parse_table(text.encode(), "kpi.csv")


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_file_as_people_save_it_reads_like_a_clean_one(form):
    table = table_of(AS_PEOPLE_SAVE_IT[form])
    assert {name: table.numbers(name).tolist() for name in EXPECTED} == EXPECTED
    assert table.unit("ram_limit") == "MiB"


def test_parquet_reads_like_text(tmp_path):
    frame = pd.DataFrame(EXPECTED | {"ram_limit": ["256Mi", "4Gi", "512Mi"], "gap": [1, None, 3]})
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
    values = table_of("a,b\n1,\n2,n/a\n3,NaN\n3,-\n3,undefined\n4,5\n").numbers("b")
    np.testing.assert_array_equal(values, [np.nan] * 5 + [5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "kpi.csv is empty"),
        ("a,b\n", "kpi.csv has a header and no rows"),
        ("1,2\n3,4\n", "no header"),
        ("Title\n\na,b\n1,2\n \n3,slow\n", "kpi.csv, row 6, column 'b': 'slow' is not a number"),
        ("a,b\n1,2\n3,-inf\n", "row 3, column 'b': '-inf' is infinite"),
        ("a,b\n1,2\n3,1e999\n", "row 3, column 'b': '1e999' is infinite"),
        ("a;b\n1;2\n3;1.234\n", "row 3, column 'b': '1.234' may hold a decimal mark or a"),
        ("a\tb\n1\t1,234\n", "row 2, column 'b': '1,234' may hold"),
        ("a;b\n1;0,5\n2;0,25\n3;0.5\n", "row 4, column 'b': '0.5' is not a number where"),
        (
            "a,b\n1,256Mi\n2,268435456\n",
            "row 3, column 'b': '268435456' has no unit, and other cells have one",
        ),
        ("a,b\n1,256Mi\n2,256m\n", "'256m' is a fraction of a byte"),
        ("a,b\n1,2 ms\n2,3 ms\n3,4%\n", "row 4, column 'b': '4%' is in %, which cannot be"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,z\n', "row 3: a cell starts with a quote"),
        ('a,b,c\n1,2,x\n3,4,"y\n5,6,"z\n7,8,w\n', "row 3: a cell starts with a quote"),
        ("a b c\n1 2 3 \n4 5 \n6 7 8 \n", "row 3: expected 4 cells and found 3"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "row 3: expected 2 cells and found 3"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "row 3: expected 3 cells and found 2"),
        ("a,b\n1,0,5\n2,1,5\n3,2,5\n", "row 2: expected 2 cells and found 3"),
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
        sparse.truncate(table_limits.MAX_BYTES + 1)
    for name, message in [
        ("wide.csv", "not UTF-8"),
        ("cut.parquet", "damaged Parquet"),
        ("huge.csv", "the limit is 1 GiB"),
        ("absent.csv", "No such file"),
    ]:
        with pytest.raises(UserError, match=message):
            read_table(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b'{"status": "success", "data": [1, 2]}', "JSON"),
        (b'[{"a": 1, "b": 2},\n{"a": 3, "b": 4}]', "JSON"),
        (b'<?xml version="1.0"?>\n<a>1</a>', "XML"),
        (bz2.compress(CLEAN.encode()), "bzip2"),
        (gzip.compress(CLEAN.encode())[:-9], "incomplete gzip"),
    ],
)
def test_a_format_that_is_not_read_is_named(content, kind):
    with pytest.raises(UserError, match=kind):
        parse_table(content, "kpi.csv")


def test_a_small_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(table_limits, "MAX_BYTES", 1000)
    with pytest.raises(UserError, match="holds too much"):
        parse_table(gzip.compress(CLEAN.encode() * 100), "kpi.csv.gz")


@pytest.mark.parametrize(("limit", "most"), [("MAX_ROWS", 3), ("MAX_CELLS", 6)])
@pytest.mark.parametrize("form", ["\n", "\r\n", "\r", "parquet"])
def test_a_table_is_read_up_to_its_limit_and_refused_past_it(monkeypatch, limit, most, form):
    def content(rows):
        frame = pd.DataFrame({"a": range(rows), "b": 0.5})
        if form == "parquet":
            return frame.to_parquet()
        return frame.to_csv(index=False, lineterminator=form).encode()

    monkeypatch.setattr(table_limits, limit, most)
    assert len(parse_table(content(3), "kpi")) == 3
    with pytest.raises(UserError, match="kpi has 4 rows of 2 columns; the limits"):
        parse_table(content(4), "kpi")


def test_a_workbook_is_read_from_its_one_sheet_of_data(tmp_path):
    def save(name, **sheets):
        with pd.ExcelWriter(tmp_path / name, engine="openpyxl") as book:
            for title, cells in sheets.items():
                pd.DataFrame(cells).to_excel(book, sheet_name=title, index=False, startrow=2)
        return tmp_path / name

    table = read_table(save("kpi.xlsx", about={"note": ["lab", 2026]}, data=EXPECTED))
    assert {name: table.numbers(name).tolist() for name in EXPECTED} == EXPECTED
    assert table.locate(0).endswith("row 4")
    with pytest.raises(UserError, match="2 sheets of data"):
        read_table(save("two.xlsx", monday=EXPECTED, tuesday=EXPECTED))
    with pytest.raises(UserError, match="may hold a decimal mark"):
        read_table(save("typed.xlsx", data={"users": ["7.026"], "n": [1]})).numbers("users")
    with pytest.raises(UserError, match="is an Excel workbook"):
        read_table((tmp_path / "kpi.xlsx").rename(tmp_path / "kpi.csv"))


def test_parquet_keeps_bytes_and_long_whole_numbers(tmp_path):
    cells = {"key": [b"\xff\x00", None], "imsi": [2**60 + 1, None], "delay": [1.5, 2]}
    pyarrow.parquet.write_table(pyarrow.table(cells), tmp_path / "in.parquet")
    table = read_table(tmp_path / "in.parquet")
    write_table(table.frame, tmp_path / "out.parquet")
    write_table(table.frame, tmp_path / "out.csv")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pydict() == cells
    assert (tmp_path / "out.csv").read_text() == f"key,imsi,delay\nff00,{2**60 + 1},1.5\n,,2\n"
    with pytest.raises(UserError, match=r"\.json is not written"):
        write_table(table.frame, tmp_path / "out.json")


@pytest.mark.parametrize(
    "cells",
    [
        ("2026-03-02T09:00:00Z", "2026-03-02T10:00:15+01:00"),
        ("2026.03.02_09.00.00", "2026.03.02_09.00.15"),
        ("2026/03/02 09:00:00 UTC", "2026/03/02 09:00:15 UTC"),
        ("28.02.2026 23:59:50", "1.3.2026 00:00:05"),
        ("28/02/2026 23:59:50", "01/03/2026 00:00:05"),
        ("2/28/2026 11:59:50 PM", "3/1/2026 12:00:05 AM"),
        ("28 Feb 2026 23:59:50", "1 March 2026 00:00:05"),
    ],
)
def test_times_are_seconds_since_the_earliest(cells):
    table = table_of("at,n\n{},1\n-,2\n{},3\n".format(*cells))
    np.testing.assert_array_equal(table.times("at"), [0, np.nan, 15])


def test_text_that_looks_like_numbers_changes_no_other_column():
    assert table_of("b,ip\n1.250,192.168.100.200\n").numbers("b").tolist() == [1.25]
    remarks = "b;remark\n1.250;0,5\n2.500;restarted\n"
    for text in ('b,cores\n1.250,"0,1"\n', "b;version\n1,250;1.10\n", remarks):
        with pytest.raises(UserError, match="may hold a decimal mark"):
            table_of(text).numbers("b")


def test_only_the_columns_that_are_used_get_decimal_points():
    table = table_of("cpu;id;version;ip\n1.250,5; 007;1.100;192.168.100.200\n")
    cells = table.with_decimal_points(["cpu"]).iloc[0].tolist()
    assert cells == ["1250.5", " 007", "1.100", "192.168.100.200"]


AWKWARD = st.lists(
    st.sampled_from([*",;|\t \"\n\r'#é0", "1.100", "0,5", "10.100.100.100", "Total", "NA", "x"]),
    max_size=4,
).map("".join)
NUMBER = st.integers(-(10**7), 10**7).map(lambda thousandths: thousandths / 1000)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(AWKWARD, NUMBER, AWKWARD, NUMBER), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t| "),
    mark=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.sampled_from(["", "\ufeff", "Results, second run\n\n"]),
    packed=st.booleans(),
)
def test_any_dialect_reads_back_the_same_or_is_refused(
    rows, separator, mark, line_end, quoting, above, packed
):
    # Cells that all look like numbers are a column of numbers, and speak for the file's marks.
    rows = [("first", rows[0][1], "edge", rows[0][3]), *rows]
    lines = [("note", "cpu", "site", "delay")] + [
        (note, str(cpu).replace(".", mark), site, str(delay).replace(".", mark))
        for note, cpu, site, delay in rows
    ]
    text = io.StringIO()
    for line in lines:
        # Python quotes a carriage return only if its line end has one.
        csv.writer(text, delimiter=separator, quoting=quoting).writerow(line)
        text.seek(text.tell() - 2)
        text.write(line_end)
        text.truncate()
    content = (above + text.getvalue()).encode()
    try:
        table = parse_table(gzip.compress(content) if packed else content, "kpi.csv")
        read = [
            table.frame[table.find("note")],
            table.numbers("cpu"),
            table.frame["site"],
            table.numbers("delay"),
        ]
    except UserError as error:
        refusal = str(error)
    else:
        assert list(zip(*read, strict=True)) == rows
        return
    assert "may hold a decimal mark" in refusal or "'Total' row" in refusal


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".csv.gz", ".parquet"])
@settings(max_examples=25, derandomize=True, deadline=None)
@given(rows=st.lists(st.tuples(NUMBER, AWKWARD.map("a{}".format)), min_size=1, max_size=6))
def test_what_is_written_reads_back_the_same(tmp_path_factory, suffix, rows):
    path = tmp_path_factory.getbasetemp() / f"written{suffix}"
    write_table(pd.DataFrame(rows, columns=["delay", "note"]), path)
    table = read_table(path)
    assert list(zip(table.numbers("delay"), table.frame["note"], strict=True)) == rows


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
