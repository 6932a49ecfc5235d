"""Writes a design into an output directory: core.v, its testbench, the model and plan.json."""

from collections.abc import Mapping
from pathlib import Path

from ...utils.atomic import replace_file_atomically
from ..core import Core
from ..folder import CORE_FILE_NAME, MODEL_FILE_NAME, PLAN_FILE_NAME, Design
from ..plan_file import format_plan_file
from .testbench import render_testbench_files
from .verilog import convert_core


def write_design(output_directory: Path | str, design: Design) -> None:
    """Generate the core of `design`, and write it with everything that `read_design` needs.

    Each file is replaced atomically. Raises `InputError` if `design.name` is not a valid name.
    """
    model, plan = design.model, design.plan
    core = Core(model, plan)
    files = {
        CORE_FILE_NAME: convert_core(core, design.module_name),
        PLAN_FILE_NAME: format_plan_file(
            design.name, plan, core.latency, core.tables, core.image_layout
        ),
        **render_testbench_files(design, core.latency),
    }
    model.save(Path(output_directory, MODEL_FILE_NAME))
    write_files(output_directory, files)


def write_files(output_directory: Path | str, files: Mapping[str, str | bytes]) -> None:
    """Atomically write the contents in `files` under each file name. Text is encoded as UTF-8."""
    for file_name, content in files.items():
        with replace_file_atomically(Path(output_directory, file_name)) as temporary_path:
            temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
