"""An adaptive classifier's C model equals its integer model."""

import ctypes

import numpy as np
import pytest

from fractile.hw.export.design_files import write_files
from fractile.hw.export.firmware import render_firmware_files
from fractile.hw.folder import Design
from fractile.hw.plan import Plan
from fractile.hw.records import Record
from fractile.sim.stimulus.learning import LearningSequence
from fractile.utils.tools import run_tool

COMPILE_COMMAND = (
    "gcc -std=c99 -pedantic -Wall -Wextra -Wconversion -Wshadow -Werror -fsanitize=undefined "
    "-fno-sanitize-recover -shared -fPIC model.c caller.c -o model.so"
)
CALLER_SOURCE = """
#include "core.h"

void run(const my_query *queries, my_answer *answers, int count) {
  my_state state;
  my_reset(&state);
  for (int i = 0; i < count; i++) my_step(&state, queries + i, answers + i);
}
"""


@pytest.mark.parametrize("name", ["dense", "banked", "class_only"])
def test_c_step_function_matches_model(get_adaptive, tmp_path, name):
    model = get_adaptive(name)
    files = render_firmware_files(Design(model, Plan(), "my"))
    write_files(tmp_path, files | {"caller.c": CALLER_SOURCE})
    run_tool(COMPILE_COMMAND.split(), tmp_path)
    query_record, answer_record = Record(model.query_fields), Record(model.answer_fields)

    queries = LearningSequence(model, None, np.random.default_rng(0), 100).generate_block(0, 5000)
    answers = ctypes.create_string_buffer(answer_record.size * len(queries))
    ctypes.CDLL(str(tmp_path / "model.so")).run(query_record.pack(queries), answers, len(queries))
    np.testing.assert_array_equal(answer_record.unpack(answers.raw), model.evaluate(queries))
