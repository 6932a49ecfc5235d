"""Files as oscilloscopes, loggers, LabVIEW, NumPy, Fortran and R write them."""

import io
import os
import threading
from compression import bz2, gzip, zstd

import numpy as np
import pytest

from fractile.model.parameters import Column
from fractile.model.table import Source, read_batches, read_table
from fractile.utils.errors import InputError

VALUES = np.random.default_rng(0).uniform(10, 900, (30, 3)).round(2)
UNITS = {"volts": "mV", "speed": "1/min", "heat": "°C"}


def format_rows(template):
    return "".join(template.format(*row, number=index + 1) for index, row in enumerate(VALUES))


HEADER, BODY = "volts,speed,heat\n", format_rows("{},{},{}\n")
CLEAN = HEADER + BODY
FILES = {
    "units in parentheses": HEADER + "(mV),(1/min),(°C)\n" + BODY,
    "bare units": HEADER + "mV,1/min,°C\n" + BODY,
    "long preamble": "".join(f"Option {index},on\n" for index in range(300)) + CLEAN,
    "numeric preamble": "Length,30\nGain,10,10\n1,1,1\n\n" + CLEAN,
    "settings next to the header": "Vertical Scale,0.5,0.5\n" + CLEAN,
    "preamble with the target's name": "Channel,heat\nSource,CH1\n" + CLEAN,
    "preamble with quotes": '"Run 1" by the night shift\nCable,10" coax\n' + CLEAN,
    "title above semicolons": "Bench 3, Monday\n" + CLEAN.replace(",", ";").replace(".", ","),
    "LabVIEW": "Writer_Version\t2\n***End_of_Header***\t\n\nvolts\tspeed\theat\tComment\n"
    + format_rows("{}\t{}\t{}\n").replace("\n", "\tstart\n", 1),
    "savetxt": "# volts speed heat\n" + format_rows("{:.18e} {:.18e} {:.18e}\n"),
    "savetxt with commas": "# " + CLEAN,
    "aligned": "   volts   speed    heat\n" + format_rows("{:8.2f}{:8.2f} \t{:8.2f} \n"),
    "Fortran exponents": "volts speed heat\n" + format_rows("{:E} {:E} {:E}\n").replace("E", "D"),
    "R row names": '"volts","speed","heat"\n' + format_rows('"{number}",{},{},{}\n'),
    "R table": '"volts" "speed" "heat"\n' + format_rows('"r{number}" {} {} {}\n'),
    "comments": "# bench 3\n" + CLEAN.replace("\n", "\n# pause\n# a, b, c\n", 3) + "#end\n",
    "quoted semicolons": "volts;speed;heat;\n"
    + format_rows("{:.2f};{:.2f};{:.2f};\n").replace(".", ","),
}


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="table.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write_content


def assert_equals_clean_table(table, names=("volts", "speed")):
    assert tuple(table.X) == names
    np.testing.assert_array_equal(np.column_stack([*table.X.values(), table.y]), VALUES)


@pytest.mark.parametrize("kind", FILES)
def test_instrument_file_gives_clean_table(write_file, kind):
    path = write_file(FILES[kind])
    table = read_table(path, "heat")
    assert_equals_clean_table(table)
    assert table.units == (UNITS if "units" in kind else {})
    (batch,) = read_batches(path, [Column("volts", 0, 1)])
    np.testing.assert_array_equal(batch["volts"], VALUES[:, 0])


@pytest.mark.parametrize("first_row", ["NA,NA,NA", "ERR,ERR,ERR", "open,short,12", "m,5,7"])
def test_first_data_row_is_not_taken_for_units(write_file, first_row):
    with pytest.raises(InputError, match="row 1, column 'volts'"):
        read_table(write_file(f"{HEADER}{first_row}\n{BODY}"), "heat")


def test_recurring_label_is_not_taken_for_a_unit(write_file):
    path = write_file("gear,y\n" + "N,1\n2,0\n" * 2)
    assert list(read_table(path, "y", categories=["gear"]).X["gear"]) == ["N", "2", "N", "2"]


def test_delimiter_in_quoted_text_does_not_outvote_semicolons(write_file):
    body = format_rows('{};{};{};"a, b; c"\n').replace(".", ",")
    table = read_table(write_file("volts;speed;heat;note\n" + body), "heat", ignore=["note"])
    assert_equals_clean_table(table)


@pytest.mark.parametrize(("module", "suffix"), [(gzip, "gz"), (bz2, "bz2"), (zstd, "zst")])
def test_compressed_file_is_read_and_refused_if_truncated(write_file, module, suffix):
    content = module.compress(CLEAN.encode())
    assert_equals_clean_table(read_table(write_file(content, f"t.csv.{suffix}"), "heat"))
    with pytest.raises(InputError, match="cannot read"):
        read_table(write_file(content[:-20], f"t.csv.{suffix}"), "heat")


def test_standard_input_is_read_and_its_copy_removed(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    source = Source("-")
    assert_equals_clean_table(read_table(source, "heat"))
    path = source.get_seekable_path()
    del source
    assert not path.parent.exists()


def test_named_pipe_is_read(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_text, args=[CLEAN], daemon=True).start()
    assert_equals_clean_table(read_table(path, "heat"))


@pytest.mark.parametrize("delimiter", [",", ";", " "])
def test_file_without_header_needs_the_option(write_file, delimiter):
    path = write_file(BODY.replace(",", delimiter))
    assert_equals_clean_table(read_table(Source(path, header=False), "3"), ("1", "2"))
    for target in ("3", "heat", str(VALUES[0, 2])):
        with pytest.raises(InputError, match="--no-header"):
            read_table(path, target)


def test_skip_rows_passes_an_earlier_table(write_file):
    path = write_file("1,2,3\n" * 5 + CLEAN)
    with pytest.raises(InputError, match="--skip-rows 5"):
        read_table(path, "heat")
    assert_equals_clean_table(read_table(Source(path, skip_rows=5), "heat"))
    table = read_table(Source(path, skip_rows=6, header=False), "3")
    assert_equals_clean_table(table, ("1", "2"))


@pytest.mark.parametrize("encoding", ["cp1252", "mac-roman", "utf-32", "gb18030"])
def test_any_codec_is_read_by_name_and_none_is_guessed(write_file, encoding):
    path = write_file(("Prüfung – 5 €\n" + CLEAN).encode(encoding))
    assert_equals_clean_table(read_table(Source(path, encoding=encoding), "heat"))
    with pytest.raises(InputError, match="--encoding"):
        read_table(path, "heat")


@pytest.mark.parametrize("encoding", ["klingon", "hex"])
def test_unknown_codec_is_refused(write_file, encoding):
    with pytest.raises(InputError, match=f"--encoding .* got '{encoding}'"):
        read_table(Source(write_file(CLEAN), encoding=encoding), "heat")


def test_long_cell_in_ignored_column_is_read(write_file):
    text = "volts,speed,heat,blob\n" + BODY.replace("\n", ",a\n").replace("a", "a" * 200_000, 1)
    assert_equals_clean_table(read_table(write_file(text), "heat", ignore=["blob"]))
