import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import csv, parquet

from fractile.model.parameters import Column
from fractile.model.table import Source, read_batches, read_for_model, read_table
from fractile.utils.errors import InputError

CLEAN = "load,mode,heat\n1.5,fast,10.25\n-2,slow,20.5\n0.125,fast,30\n4e-3,slow,1.234\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [line.split(",") for line in CLEAN.splitlines()]
COLUMNS = (Column("load", 0, 1), Column("mode", 0, 1, ("fast", "slow")))


@pytest.fixture
def write_file(tmp_path):
    def write_text(text, name="table.csv", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write_text


def assert_equals_clean_table(table):
    assert {name: list(cells) for name, cells in table.X.items()} == {
        "load": [1.5, -2, 0.125, 0.004],
        "mode": ["fast", "slow", "fast", "slow"],
    }
    assert (table.target, list(table.y)) == ("heat", [10.25, 20.5, 30, 1.234])


CSV_DIALECTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "quotes and spaces": "".join(' "' + '" , "'.join(row) + '" \r\n' for row in ROWS),
    "Unicode minus signs": CLEAN.replace("-", "−"),
    "no last line end": CLEAN.strip(),
    "quotes": "".join('"' + '","'.join(row) + '"\n' for row in ROWS),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "heat\n\n" + CLEAN,
    "padded title": "Bench 3,,\n,,\n" + CLEAN,
    "wide title": "Bench 3, Monday, warm, dry\n" + CLEAN,
    "padded title and semicolons": "Bench 3;;\n" + SEMICOLONS,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "index column": "".join(f"{i or ''},{','.join(row)}\n" for i, row in enumerate(ROWS)),
}


@pytest.mark.parametrize("dialect", CSV_DIALECTS)
def test_csv_dialects_give_same_table(write_file, dialect):
    assert_equals_clean_table(read_table(write_file(CSV_DIALECTS[dialect]), "HEAT"))


def test_parquet_is_read_without_partition_columns(write_file, tmp_path):
    directory = tmp_path / "site=3"  # a Hive partition name, which must not become a column
    directory.mkdir()
    parquet.write_table(csv.read_csv(write_file(CLEAN)), directory / "table.parquet")
    assert_equals_clean_table(read_table(directory / "table.parquet", "heat"))


def test_parquet_row_of_nulls_is_refused(tmp_path):
    path = str(tmp_path / "table.parquet")
    parquet.write_table(pa.table({"x": [1, None], "y": [2, None]}), path)
    with pytest.raises(InputError, match="row 2, column 'x'"):
        read_table(path, "y")


def test_parquet_columns_of_any_type_can_be_ignored(write_file, tmp_path):
    table = csv.read_csv(write_file(CLEAN))
    table = table.append_column("trace", [[[1, 2]] * 4]).append_column("raw", [[b"\xff"] * 4])
    parquet.write_table(table, path := tmp_path / "table.parquet")
    assert_equals_clean_table(read_table(path, "heat", ignore=["trace", "raw"]))


def test_excel_sheet_is_selected_by_name(tmp_path):
    workbook, path = openpyxl.Workbook(), tmp_path / "table.xlsx"
    sheet = workbook.create_sheet("log")
    for row in [["Bench 3"], [], ROWS[0], *([float(a), b, float(c)] for a, b, c in ROWS[1:])]:
        sheet.append(row)
    workbook.save(path)
    assert_equals_clean_table(read_table(Source(path, sheet="log"), "heat"))
    with pytest.raises(InputError, match="no sheet 'other'"):
        read_table(Source(path, sheet="other"), "heat")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_wrong_format_error_names_file(write_file, name):
    with pytest.raises(InputError, match=f"cannot read .*{name}"):
        read_table(write_file(CLEAN, name), "heat")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_other_encodings_need_their_option(write_file, encoding):
    path = write_file(CLEAN.replace("heat", "°C"), encoding=encoding)
    assert read_table(Source(path, encoding=encoding), "°C").y[0] == 10.25
    with pytest.raises(InputError, match="--encoding"):
        read_table(path, "°C")


def test_file_name_is_not_expanded_as_glob(write_file):
    write_file("load,heat\n9,9\n", "a1 'é'.csv")
    assert_equals_clean_table(read_table(write_file(CLEAN, "a[1]*'é'.csv"), "heat"))


def test_rows_that_look_like_comments_or_quotes_are_kept(write_file):
    table = read_table(write_file("m,y\n#1,1\n'a,2\n'a,3\n#1,4\n"), "y")
    assert list(table.X["m"]) == ["#1", "'a", "'a", "#1"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("y\n1\n", "no input column"),
        ("x,z\n1,2\n", "no column 'y'; it has 'x', 'z'"),
        ("x,x,y\n1,2,3\n", "2 columns named 'x'"),
        ("x,y,y\n1,2,3\n", "2 columns named 'y'"),
        ("x,y\n1,2\n3\n4,5\n", "row 2 .* wrong length"),
        ("x,y\n1,2\n3,4\n5,6,7\n", "row 3 .* wrong length"),
        ("x,y\n0,1,2\n1,3,4\n", "row 1 .* wrong length"),
        ("x,y\n" + "1,2\n" * 99 + "1,2,3,4,5\n", "row 100 .* wrong length"),
        ('x,y\n1,2\n"3"4,5\n6,7\n', "quote, at line 3"),
        ("1,2\nx,y\n3,4\n", "numbers above its header"),
        ("x,y\n1,2\n3,4\nx,y\n5,6\n", "row 3, column 'x'"),
        ("x,y\n1,2\noops,3\n1,4\n1,5\n", "row 2, column 'x': 'oops'"),
        ("x,y\n1,2\n,3\n", "row 2, column 'x'"),
        ("x,y\n1,2\n2,inf\n", "row 2, column 'y'"),
        ("x,y\n1,2\n" + "NA,3\n" * 5, "row 2, column 'x': 'NA'"),
        ("x,y\n" + "5%,1\n" * 5, "row 1, column 'x': '5%'"),
        ("x,y\na,1\n,2\na,3\na,4\n", "row 2, column 'x': the cell is empty"),
        ("x\ty\n1,234\t1\n", "'1,234' .* --decimal"),
        ("x;y\n1,5;2,5\n1.234;2\n", "row 2, column 'x': '1.234' .* --decimal"),
        ("x;y\n1,5;2\n1,5 V;2\n2,5;2\n", "row 2, column 'x': '1,5 V'"),
        ("t,x,y\n" + "2024-01-31 08:00,1,2\n" * 4, "'t' holds dates .* --ignore 't'"),
        ("t,x,y\n" + "31.01.2024,1,2\n" * 4, "'t' holds dates .* --ignore 't'"),
        ("n,y\nok,1\nleak,2\nnew belt,3\n", "'n' is free text.* --ignore 'n'"),
        ("x,y\n1,a\n2,b\n", "'y' holds labels, not numbers"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_table_error_names_cause(write_file, text, cause):
    with pytest.raises(InputError, match=cause):
        read_table(write_file(text), "y")


def test_unclosed_quote_is_refused(write_file):
    with pytest.raises(InputError, match="quote"):
        read_table(write_file('x,y,n\n1,2,"a\n3,4,b\n5,6,c\n'), "y", ignore=["n"])


def test_stray_quotes_do_not_join_rows(write_file):
    with pytest.raises(InputError, match="quote, at line 2"):
        read_table(write_file('x,y,n\n1,2,"a\n3,4,"b\n5,6,c\n'), "y", ignore=["n"])


def test_irregular_rows_keep_their_order_across_blocks(write_file):
    endings = [",a", ',"b\nc"', ",d,", ',"e, ""f"""\n', ",g\n# pause", ',10" coax,,']
    rows = [f"{index},0.5{endings[index % 6]}\n" for index in range(60_000)]
    table = read_table(write_file("x,y,n\n" + "".join(rows)), "y", inputs=["x", "n"])
    np.testing.assert_array_equal(table.X["x"], np.arange(60_000))
    assert list(table.X["n"]) == ["a", "b\nc", "d", 'e, "f"', "g", '10" coax'] * 10_000


def test_header_may_contain_line_break(write_file):
    table = read_table(write_file('"load\n(kW)",y\r\n1,2\r\n3,4\r\n'), "y")
    assert list(table.X["load\n(kW)"]) == [1, 3]


def test_delimiter_and_decimal_options_override_detection(write_file):
    path = write_file("x y\n1,234 1\n")
    assert read_table(Source(path, delimiter=" ", decimal=","), "y").X["x"][0] == 1.234


def test_inputs_ignore_and_categories_select_columns(write_file):
    path = write_file("t,a,A,n,n,y\n" + "08:00,1,2,,b,3\n" * 2)
    assert list(read_table(path, "y", ignore=["T", "n"]).X) == ["a", "A"]
    table = read_table(path, "y", inputs=["A", "a"], categories=["a"])
    assert [(name, cells[0]) for name, cells in table.X.items()] == [("A", 2.0), ("a", "1")]
    with pytest.raises(InputError, match="cannot also be an input"):
        read_table(path, "y", inputs=["y"])


def test_read_for_model_finds_columns_in_any_order(write_file):
    text = "".join(f"{c},note {a},{b.replace('mode', 'MODE')},{a}\n" for a, b, c in ROWS)
    assert_equals_clean_table(read_for_model(write_file(text), COLUMNS, "heat"))


def test_two_inputs_never_share_a_column(write_file):
    with pytest.raises(InputError, match="no column 'A'"):
        read_batches(write_file("a,b\n1,2\n"), [Column("a", 0, 1), Column("A", 0, 1)])


@pytest.mark.parametrize(("last", "cause"), [("1,idle", "'mode'.*'idle'"), ("?,fast", "'load'")])
def test_batches_are_bounded_and_count_rows_from_the_top(write_file, last, cause):
    path = write_file("load,mode\n" + "".join(f"{i},fast\n" for i in range(100_000)) + last)
    loads = []
    with pytest.raises(InputError, match=f"row 100001, column {cause}"):
        for batch in read_batches(path, COLUMNS):
            loads.append(batch["load"])
    assert len(loads) >= 2
    np.testing.assert_array_equal(np.concatenate(loads), np.arange(sum(map(len, loads))))


@settings(derandomize=True, max_examples=8, deadline=None)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=30), st.sampled_from(",;")
)
def test_numbers_read_back_exactly(tmp_path_factory, values, delimiter):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    text = "x,y\n" + "".join(f"{value!r},0.5\n" for value in values)
    path.write_text(text if delimiter == "," else text.replace(",", ";").replace(".", ","))
    assert list(read_table(path, "y").X["x"]) == values
