"""A monitor's C model equals its integer model, and its driver saves and restores the state."""

import ctypes

import numpy as np
import pytest

from fractile.hw.export.design_files import write_files
from fractile.hw.export.firmware import render_firmware_files
from fractile.hw.folder import Design
from fractile.hw.plan import Plan
from fractile.hw.records import Record
from fractile.sim.stimulus.series import SeriesSequence
from fractile.utils.tools import run_tool

COMPILER_FLAGS = (
    "-std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Werror "
    "-fsanitize=undefined -fno-sanitize-recover -shared -fPIC"
)
CALLER_SOURCE = """
#include <stdint.h>
static uint32_t bus[64];
#define MY_READ(base, offset) bus[((base) + (offset)) / 4]
/* Like the core, this bus ignores a write to STATE unless it is frozen. It also refuses 7. */
#define MY_WRITE(base, offset, word) \\
  if ((offset) < MY_REG_STATE || ((bus[MY_REG_MONITOR / 4] & 1u) && (word) != 7u)) \\
    bus[((base) + (offset)) / 4] = (word)
#include "core.h"

void run(const my_query *queries, my_answer *answers, int count, int start, int stop) {
  my_state state;
  my_reset(&state);
  for (int i = 0; i < count; i++) {
    state.frozen = i >= start && i < stop;
    my_step(&state, queries + i, answers + i);
  }
}

void encode(const double *rows, my_query *queries, int count) {
  for (int i = 0; i < count; i++) my_encode(queries + i, rows + i * MY_INPUTS);
}

int restore_and_save(uint32_t *words) {
  int status = my_restore_state(0, words);
  for (uint32_t i = 0; i < MY_STATE_WORDS; i++) words[i] = 0;
  my_save_state(0, words);
  return status ? -(int)bus[MY_REG_MONITOR / 4] : (int)bus[MY_REG_MONITOR / 4];
}
"""


@pytest.mark.parametrize("name", ["plain", "lagged", "fast", "static"])
def test_c_functions_match_model(get_monitor, tmp_path, name):
    model, rng = get_monitor(name), np.random.default_rng(0)
    files = render_firmware_files(Design(model, Plan(), "my"))
    write_files(tmp_path, files | {"caller.c": CALLER_SOURCE})
    run_tool(["gcc", *COMPILER_FLAGS.split(), "model.c", "caller.c", "-o", "model.so"], tmp_path)
    library = ctypes.CDLL(str(tmp_path / "model.so"))
    query_record, answer_record = Record(model.query_fields), Record(model.answer_fields)

    samples = SeriesSequence(model, None, rng, 2000).generate_block(0, 20_000)
    state, expected = model.create_state(), []
    for index, batch in enumerate(np.split(samples, [500, 900])):
        state.is_frozen = index == 1
        expected.append(model.step(state, batch))
    answers = ctypes.create_string_buffer(answer_record.size * len(samples))
    library.run(query_record.pack(samples), answers, len(samples), 500, 900)
    np.testing.assert_array_equal(answer_record.unpack(answers.raw), np.vstack(expected))

    columns = model.sample_columns
    rows = rng.uniform(-1.5, 1.5, (500, len(columns)))
    for index, column in enumerate(columns):
        if column.categories:
            rows[:, index] = rng.integers(len(column.categories), size=len(rows))
    queries = ctypes.create_string_buffer(query_record.size * len(rows))
    library.encode(rows.tobytes(), queries, len(rows))
    np.testing.assert_array_equal(query_record.unpack(queries.raw), model.encode_samples(rows)[0])

    words = np.arange(10, 12 + len(model.levels), dtype=np.uint32)
    pointer = ctypes.c_void_p(words.ctypes.data)
    assert library.restore_and_save(pointer) == 0
    assert words.tolist() == list(range(10, 10 + len(words)))
    words[1] = 7
    assert library.restore_and_save(pointer) == -2  # failed, with RESET written
