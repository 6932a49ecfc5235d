"""The generated C matches the Python model bit for bit, and escapes text from the user."""

import ctypes
import html
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fractile.hw.export.design_files import write_design, write_files
from fractile.hw.export.firmware import render_firmware_files
from fractile.hw.export.integration import write_integration_files
from fractile.hw.export.templating import escape_markdown
from fractile.hw.folder import Design
from fractile.hw.plan import Plan
from fractile.hw.records import Record
from fractile.model import quantize
from fractile.model.formats import Field
from fractile.model.parameters import ClassHead, ClassParameters
from fractile.utils.tools import run_tool

WARNING_FLAGS = "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Werror"
SANITIZER_FLAGS = "-fsanitize=undefined -fno-sanitize-recover"

EVALUATE_SOURCE = """
#include "core.h"
void evaluate(const my_query *queries, my_answer *answers, int count) {
  for (int i = 0; i < count; i++) my_evaluate(queries + i, answers + i);
}
"""

PREDICT_SOURCE = """
void predict(const double *rows, my_query *queries, double *results, int count) {
  for (int i = 0; i < count; i++, rows += MY_INPUTS + 2) {
    my_answer answer;
    unsigned flags = my_encode(queries + i, rows, rows[MY_INPUTS], rows[MY_INPUTS + 1]);
    my_evaluate(queries + i, &answer);
    *results++ = my_decode_value(&answer);
    *results++ = my_decode_cdf(&answer);
    *results++ = flags | answer.flags;
  }
}
"""


def compile_library(model, work_directory, extra_source=""):
    files = render_firmware_files(Design(model, Plan(), "my"))
    write_files(work_directory, files | {"caller.c": EVALUATE_SOURCE + extra_source})
    options = f"{WARNING_FLAGS} {SANITIZER_FLAGS} -shared -fPIC".split()
    run_tool(["gcc", *options, "model.c", "caller.c", "-o", "model.so"], work_directory)
    return ctypes.CDLL(str(work_directory / "model.so"))


def assert_bit_exact(model, work_directory, make_records):
    queries, expected = map(b"".join, make_records(model, 2000))
    answers = ctypes.create_string_buffer(len(expected))
    compile_library(model, work_directory).evaluate(queries, answers, 2000)
    record = Record(model.answer_fields)
    np.testing.assert_array_equal(record.unpack(answers.raw), record.unpack(expected))


def make_classifier(parameters, labels):
    head = ClassHead(tuple(labels), np.arange(parameters.gate.keep) % len(labels))
    return ClassParameters(parameters.gate, head, parameters.targets)


@pytest.mark.slow
@settings(max_examples=24)
@given(seed=st.integers(0, 2**16), bits=st.sampled_from([4, 7, 12, 24]))
def test_random_models_are_bit_exact(make_network, make_records, tmp_path_factory, seed, bits):
    random = np.random.default_rng(seed)
    neurons = int(random.integers(1, 12))
    keep = int(random.choice([1, neurons, random.integers(1, neurons + 1)]))
    extras = [extra for extra in make_network.EXTRAS if random.random() < 0.4]
    parameters, X, _ = make_network(seed, int(random.integers(1, 4)), neurons, keep, extras)
    model = quantize(parameters, X, bits=bits)
    model = model.with_cdf() if random.random() < 0.5 else model
    assert_bit_exact(model, tmp_path_factory.mktemp("c"), make_records)


@pytest.mark.parametrize(("keep", "extra"), [(1, "tree"), (3, "tree"), (1, "mix"), (3, "mix")])
def test_every_optional_part_is_bit_exact(make_network, make_records, tmp_path, keep, extra):
    extras = {*make_network.EXTRAS} - {"tree", "mix", "flat"} | {extra}
    model = quantize(*make_network(2, 3, 16, keep, extras), bits=9).with_cdf()
    assert_bit_exact(model, tmp_path, make_records)


@pytest.mark.parametrize("keep", [3, 6])
def test_class_only_models_are_bit_exact(make_network, make_records, tmp_path, keep):
    parameters, X, _ = make_network(3, 3, 12, keep, [])
    model = quantize(make_classifier(parameters, "abc"), X, bits=5).with_class_only()
    assert_bit_exact(model, tmp_path, make_records)


@pytest.mark.parametrize(("classes", "keep", "bits"), [(2, 2, 4), (2, 12, 10), (5, 12, 24)])
def test_classifiers_are_bit_exact(make_network, make_records, tmp_path, classes, keep, bits):
    parameters, X, _ = make_network(3, 3, 12, keep, ["categories", "novelty", "squares"])
    model = quantize(make_classifier(parameters, "abcde"[:classes]), X, bits=bits)
    assert_bit_exact(model, tmp_path, make_records)


@pytest.mark.parametrize(
    "formats", [{}, {"x1": Field("", 32, False, 2**-32, -0.5), "y": Field("", 9, True, 0.01, 0.3)}]
)
def test_unit_conversions_match_python(make_network, tmp_path, formats):
    parameters, X, y = make_network(4, 3, 4, 2, ["categories", "curves"])
    rows_in_format = X.copy()
    if formats:  # the format of x1 is narrower than the data on purpose
        rows_in_format[:, 1] = X[:, 1].clip(-0.5, 0.5)
    model = quantize(parameters, rows_in_format, bits=8, formats=formats).with_cdf()
    X[:40, 1:] *= np.repeat([1.01, 3, 1e9, 1e300], 10)[:, None]
    X[40:80, 2] = model.query_fields[2].decode(np.arange(-20, 20) + 0.5)  # at half a step
    y = np.clip(y, *model.head.cumulative.y.decode([-100, 100]))
    rows = np.column_stack([X, np.full(len(X), 0.9), y])
    rows = np.vstack([rows, [0, 0, np.nan, 0.5, 0], [3, 0, 0, 0.5, 0], [0, 0, 0, 1, 0]])
    queries = np.zeros(len(rows), Record(model.query_fields).dtype)
    results = np.zeros((len(rows), 3))
    library = compile_library(model, tmp_path, PREDICT_SOURCE)
    library.predict(rows.ctypes, queries.ctypes, results.ctypes, len(rows))

    codes = Record(model.query_fields).unpack(queries[:-3].tobytes())
    np.testing.assert_array_equal(codes, model.encode(X, 0.9, y))
    expected = [model.predict(X, 0.9), model.cdf(X, y), model.flags(X, 0.9)]
    np.testing.assert_array_equal(results[:-3], np.column_stack(expected))
    assert (results[-3:, 2] % 2 == 1).all()  # NaN, an unknown category and p = 1 are out of range


TEXTS = ['*/ "a" /* \\', "new\nline??/\x00", "<b>|`{{ 1 }}`*x* _y_ [a](b) &amp;", "温度 °C\u202e"]


def test_text_from_user_is_escaped(make_network, tmp_path):
    parameters, X, _ = make_network(0, 4, 4, 4, ["categories"])
    columns = [
        replace(column, name=text)
        for column, text in zip(parameters.gate.columns, TEXTS, strict=True)
    ]
    columns[0] = replace(columns[0], categories=tuple(TEXTS[:3]))
    gate = replace(parameters.gate, columns=tuple(columns))
    rows = dict(zip(TEXTS, X.T, strict=True))
    rows[TEXTS[0]] = [TEXTS[int(code)] for code in X[:, 0]]
    classifier = make_classifier(replace(parameters, gate=gate, targets=("\n# */ target",)), TEXTS)
    model = quantize(classifier, rows, bits=6)

    string_lists = {"INPUT_NAMES": TEXTS, "X0_CATEGORIES": TEXTS[:3], "CLASSES": TEXTS}
    extra_source = "".join(f"const char *{name}[] = MY_{name};\n" for name in string_lists)
    library = compile_library(model, tmp_path, extra_source)
    for name, texts in string_lists.items():
        pointers = (ctypes.c_void_p * len(texts)).in_dll(library, name)
        for pointer, text in zip(pointers, texts, strict=True):
            assert ctypes.string_at(pointer, len(text.encode()) + 1) == text.encode() + b"\0"

    write_design(tmp_path, Design(model, Plan()))
    write_integration_files(tmp_path, Design(model, Plan()), latency=9)
    datasheet = (tmp_path / "datasheet.md").read_text("utf-8")
    assert all(escape_markdown(text) in datasheet and text not in datasheet for text in TEXTS)
    assert "\n# */" not in datasheet
    assert html.unescape(escape_markdown(TEXTS[2])) == TEXTS[2]
    assert not set(escape_markdown(TEXTS[2])) & set("<|`*_[")
    assert escape_markdown("current_a (°C)") == "current_a (°C)"


@pytest.mark.slow
def test_model_is_freestanding_and_headers_compile_as_cpp(get_output_directory, tmp_path):
    work_directory = get_output_directory("plain")
    (tmp_path / "model.c").write_bytes((work_directory / "model.c").read_bytes())
    run_tool(["gcc", *WARNING_FLAGS.split(), "-O2", "-ffreestanding", "-c", "model.c"], tmp_path)
    assert run_tool(["nm", "--undefined-only", "model.o"], tmp_path) == ""
    headers = [get_output_directory(name) / "core.h" for name in ("plain", "multilane")]
    (tmp_path / "both.cpp").write_text("".join(f'#include "{path}"\n' for path in headers))
    run_tool(["g++", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "both.cpp"], tmp_path)


@pytest.mark.parametrize(("keep", "extras"), [(1, []), (2, ["categories", "curves", "novelty"])])
def test_table_layer_is_bit_exact(make_network, make_records, tmp_path, keep, extras):
    model = quantize(*make_network(4, 3, keep, keep, ["tables", *extras]), bits=8)
    assert_bit_exact(model, tmp_path, make_records)
