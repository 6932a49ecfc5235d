"""Tables that parse without an error, but do not mean what they seem to."""

import numpy as np
import openpyxl
import pytest
from pyarrow import csv, parquet

from fractile.model.parameters import Column
from fractile.model.table import Source, read_batches, read_for_model, read_table
from fractile.utils.errors import InputError

ROW_COUNT = 40
INDEX = np.arange(ROW_COUNT)
NOISE, LOAD, TARGET = np.random.default_rng(0).uniform(1, 2, (3, ROW_COUNT)).round(2)
SHUFFLED = np.random.default_rng(0).permutation(ROW_COUNT)
DATES = [f"2026-03-{1 + row % 28:02}" for row in INDEX]


@pytest.fixture
def write_csv(tmp_path):
    def write_columns(columns, delimiter=","):
        rows = [columns, *zip(*columns.values(), strict=True)]
        path = tmp_path / "table.csv"
        path.write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows), "utf-8")
        return path

    return write_columns


@pytest.mark.parametrize("lags", [0, 2])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("logged", 1_770_000_000 + 60 * INDEX),
        ("logged", 1_770_000_000_000 - 250 * INDEX),
        ("logged", 1.77e9 + NOISE.cumsum()),
        ("logged", 20260301 + INDEX // 2),
        ("createdAt", 1_770_000_000 + 60 * SHUFFLED),
        ("Time (s)", INDEX / 10),
        ("k", INDEX),
        ("k", 1 + INDEX[::-1]),
        ("SampleID", 1000 + 3 * INDEX),
        ("id", SHUFFLED),
        ("Unnamed: 0", 7 * SHUFFLED),
    ],
)
def test_index_column_is_refused_unless_listed_in_inputs(write_csv, name, values, lags):
    path = write_csv({name: values, "load": LOAD, "y": TARGET})
    with pytest.raises(InputError, match=r"(counter|timestamps|index).* --ignore .* --inputs"):
        read_table(path, "y", lags=lags)
    assert name in read_table(path, "y", inputs=[name, "load"], lags=lags).X
    assert name not in read_table(path, "y", ignore=[name], lags=lags).X


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("volts", np.linspace(0, 5, ROW_COUNT)),
        ("volts", np.sort(NOISE)),
        ("wavelength", 400 + INDEX),
        ("rpm", 100 * INDEX),
        ("gear", INDEX % 5),
        ("carrier_Hz", 1.57e9 + 1e5 * INDEX),
        ("carrier", np.linspace(1e9, 2e9, ROW_COUNT)),
        ("offset", 1.7e9 + 100 * NOISE),
        ("time", NOISE),
    ],
)
def test_swept_input_is_accepted(write_csv, name, values):
    assert name in read_table(write_csv({name: values, "load": LOAD, "y": TARGET}), "y").X


def test_sweep_of_codes_is_accepted_as_only_input(write_csv):
    assert list(read_table(write_csv({"dac": INDEX, "y": TARGET}), "y").X) == ["dac"]


@pytest.mark.parametrize(
    ("cells", "other_cell", "delimiter"),
    [
        (["1.324", "988"], "43", ";"),
        (["1.324", "988"], "4.5", ","),
        (["1,324", "988"], "4,5", ";"),
        (["-451.320", "7"], "43", "\t"),
        (["1.324", "1.244"], "43", ";"),
    ],
)
def test_thousands_separator_is_refused(write_csv, cells, other_cell, delimiter):
    path = write_csv({"rpm": cells, "y": [other_cell] * 2}, delimiter)
    with pytest.raises(InputError, match=r"row 1, column 'rpm'.* thousands"):
        read_table(path, "y")
    with pytest.raises(InputError, match="thousands"):
        list(read_batches(path, [Column("rpm", 0, 1)]))
    mark = "," if "," in cells[0] else "."
    table = read_table(Source(path, decimal=mark), "y")
    assert table.X["rpm"][0] == float(cells[0].replace(",", "."))


@pytest.mark.parametrize(
    "cells", [["1.324", "2"], ["1.320", "0"], ["1.320", "1.244"], ["1.320", "988", "0.5"]]
)
def test_three_decimals_are_accepted(write_csv, cells):
    table = read_table(write_csv({"x": cells, "y": [4] * len(cells)}), "y")
    assert list(table.X["x"]) == list(map(float, cells))


@pytest.mark.parametrize(
    ("keys", "label"),
    [
        (DATES, "Total"),
        (DATES, "Total for March"),
        (INDEX, "Average:"),
        ([f"unit {row}" for row in INDEX], "MEAN"),
        (["a", "b"] * 20, "Subtotal"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_labeled_summary_row_is_refused(write_csv, keys, label):
    path = write_csv({"key": [*keys, label], "load": [*LOAD, 1.5], "y": [*TARGET, 1.5]})
    with pytest.raises(InputError, match=f"row 41 is a summary.*{label}"):
        read_table(path, "y", ignore=["key"])
    with pytest.raises(InputError, match="row 41 is a summary"):
        read_for_model(path, [Column("load", 0, 1)], "y")


@pytest.mark.parametrize("lags", [0, 3])
def test_unlabeled_sum_row_is_refused(write_csv, lags):
    path = write_csv({"load": [*LOAD, 1.5], "y": [*TARGET, TARGET.sum().round(2)]})
    with pytest.raises(InputError, match=r"row 41 is a summary.* column 'y'"):
        read_table(path, "y", lags=lags)


def test_summary_words_are_valid_categories(write_csv):
    path = write_csv({"fan": ["min", "max", "total", "off"] * 10, "load": LOAD, "y": TARGET})
    assert len(read_table(path, "y").y) == len(read_table(path, "y", ignore=["fan"]).y) == 40


@pytest.mark.parametrize("template", ["{:#x}", "0x{:04X}", "{:#b}"])
def test_integers_with_base_prefix_are_numbers(write_csv, template):
    codes = 490 + INDEX % 13
    path = write_csv({"code": [template.format(code) for code in codes], "y": TARGET})
    assert list(read_table(path, "y").X["code"]) == list(codes)


@pytest.mark.parametrize("template", ["{} mV", "{}mV", "{}.5°C", "{} m/s", "{:X}"])
def test_numbers_with_units_or_in_bare_hexadecimal_are_refused(write_csv, template):
    path = write_csv({"code": [template.format(0x1A8 + row % 20) for row in INDEX], "y": TARGET})
    with pytest.raises(InputError, match=r"'code' holds .*numbers.* --categories"):
        read_table(path, "y")
    assert len(set(read_table(path, "y", categories=["code"]).X["code"])) == 20


@pytest.mark.parametrize("labels", ["1st 2nd 3rd 4th", "2WD 4WD", "A1 A2 B1 B2", "1A 1B 2A 2B"])
def test_labels_with_digits_are_categories(write_csv, labels):
    path = write_csv({"kind": np.resize(labels.split(), ROW_COUNT), "y": TARGET})
    assert set(read_table(path, "y").X["kind"]) == set(labels.split())


def test_equivalent_spellings_are_one_label(write_csv):
    columns = {"gear": ["1", "1.0", "2.00", "2"], "y": ["é", "e\u0301", "TRUE", "true"]}
    table = read_table(write_csv(columns), "y", categories=["gear"], classes=True)
    assert list(table.X["gear"]) == ["1", "1", "2", "2"]
    assert list(table.y) == ["é", "é", "TRUE", "TRUE"]


def test_model_of_csv_booleans_reads_parquet_booleans(write_csv, tmp_path):
    csv_path = write_csv({"on": [True, False], "y": [False, True]})
    parquet.write_table(csv.read_csv(csv_path), tmp_path / "table.parquet")
    column = Column("on", 0, 1, ("False", "True"))
    table = read_for_model(tmp_path / "table.parquet", [column], "y", ["False", "True"])
    assert list(table.y) == ["False", "True"]


def test_model_of_python_booleans_reads_csv_booleans(write_csv):
    table = read_for_model(
        write_csv({"on": ["TRUE", "FALSE"], "y": [1, 2]}), [Column("on", 0, 1)], "y"
    )
    assert list(table.X["on"]) == [1, 0]


@pytest.mark.parametrize("error", ["#N/A", "#DIV/0!"])
def test_spreadsheet_row_of_errors_is_refused(tmp_path, error):
    workbook, path = openpyxl.Workbook(), tmp_path / "table.xlsx"
    for row in [["x", "y"], [1, 2], [error, error], [3, 4], [1, 2]]:
        workbook.active.append(row)
    workbook.save(path)
    with pytest.raises(InputError, match=f"row 2, column 'x': '{error}'"):
        list(read_batches(path, [Column("x", 0, 1)]))
    with pytest.raises(InputError, match=f"row 2, column 'x': '{error}'"):
        read_table(path, "y", categories=["x"], classes=True)


def test_group_column_is_aligned_with_lagged_rows(write_csv):
    specimens = [f"s{row}" for row in INDEX]
    path = write_csv({"Specimen": specimens, "load": LOAD, "y": TARGET})
    table = read_table(path, "y", lags=1, group="specimen")
    assert list(table.X) == ["load", "load[-1]", "y[-1]"]
    assert list(table.groups) == specimens[1:]
    with pytest.raises(InputError, match="cannot also be the group"):
        read_table(path, "y", group="y")
