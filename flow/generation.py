"""The `generate` step: writes a core, its reports and optionally a bitstream."""

from dataclasses import replace
from pathlib import Path

from ..boards.build import ROUTE_LOG, write_sources
from ..boards.catalog import Board
from ..boards.program import program_board as program_board
from ..hw.export.design_files import write_design
from ..hw.export.integration import write_integration_files
from ..hw.folder import CORE_FILE_NAME, MODEL_FILE_NAME, PLAN_FILE_NAME, Design
from ..model.adaptive.fixed import AdaptiveClassifier
from ..model.table import Table
from ..utils.atomic import PathLike
from ..utils.errors import InputError
from ..utils.progress import log
from .adaptation import log_learning_trial
from .data import Data, read_model_table
from .generic_board import finish_generic_core
from .models import ModelLike, resolve_fixed_model
from .options import GenerateOptions
from .output_directory import check_replaceable, stage_output
from .planning import check_area, configure_model, estimate_report, plan_for_board, select_board
from .report.page import REPORT_PAGE, render_page
from .report.summary import REPORT_JSON, Report
from .timing_closure import (
    MissedTimingError,
    build_bitstream,
    build_top_level,
    list_fallback_plans,
)

_VENDOR_BUILD_NOTE = "Not built here: run build_top.sh or build_top.bat with the vendor's tools."


def generate(
    model: ModelLike,
    output_directory: PathLike,
    options: GenerateOptions | None = None,
    *,
    data: Data | None = None,
    max_luts: int | None = None,
) -> Report:
    """Write a core with its bus wrappers, firmware and reports, as `fractile generate` does.

    The new files replace Fractile's earlier output in the directory, all at once or not at all.

    Args:
        model: A fixed-point model, or its path.
        output_directory: The directory to write. It is created if necessary.
        options: The board, the rate and the features of the core.
        data: Rows with the model's inputs and target, for the charts of report.html.
        max_luts: The limit on the report's area. A larger design is not written.

    Returns:
        The contents of report.json.

    Raises:
        CheckError: If the design does not fit, exceeds `max_luts`, or misses the rate or timing.
        InputError: If an argument is invalid, or a file that Fractile did not write would be lost.
    """
    options, output_directory = options or GenerateOptions(), Path(output_directory)
    fixed_model = resolve_fixed_model(model)
    check_generate_arguments(output_directory, options)
    table = None if data is None else read_model_table(data, fixed_model)
    fixed_model = configure_model(fixed_model, options)
    if table is not None and isinstance(fixed_model, AdaptiveClassifier):
        log_learning_trial(fixed_model, table)
    board = select_board(options)

    def build(design: Design) -> Report:
        return build_design(design, board, output_directory, options, table, max_luts)

    design = Design(fixed_model, plan_for_board(fixed_model, options), options.name)
    try:
        return build(design)
    except MissedTimingError as error:
        last_error = error
    for plan in list_fallback_plans(fixed_model, options, last_error.fmax_mhz):
        log.warning("Reached only %.1f MHz: planning again with more margin", last_error.fmax_mhz)
        try:
            return build(replace(design, plan=plan))
        except MissedTimingError as error:
            last_error = error
    raise last_error


def program(directory: PathLike, board: str) -> None:
    """Load the bitstream in `directory` into the attached `board`, as `--program` does.

    Raises:
        CheckError: If the programmer fails.
        InputError: If there is no bitstream for `board`, or its programmer is not installed.
    """
    program_board(board, Path(directory))


def check_generate_arguments(output_directory: Path, options: GenerateOptions) -> None:
    """Raise the `InputError`s of `generate` that do not depend on the model."""
    board = select_board(options)
    if options.bitstream and not board.bitstream_name:
        raise InputError(f"the open tools build no bitstream for {board.name}: omit --bitstream")
    if options.synthesize and board.platform_name:
        raise InputError(f"--synthesize needs --board generic, got the board {board.name!r}")
    check_replaceable(
        output_directory,
        [CORE_FILE_NAME, MODEL_FILE_NAME, PLAN_FILE_NAME, REPORT_JSON, REPORT_PAGE],
    )


def build_design(
    design: Design,
    board: Board,
    output_directory: Path,
    options: GenerateOptions,
    table: Table | None = None,
    max_luts: int | None = None,
) -> Report:
    """Write the output directory of a design whose plan is already chosen. See `generate`."""
    report = estimate_report(design, board)
    check_area(report, max_luts)
    with stage_output(output_directory) as staging_directory:
        log.info("Writing the core")
        write_design(staging_directory, design)
        write_integration_files(staging_directory, design, report.latency_cycles)
        if options.bitstream:
            # Routing takes minutes, so find any conflict with the user's files first.
            written = [path.name for path in staging_directory.iterdir()]
            pending = [REPORT_JSON, REPORT_PAGE, ROUTE_LOG, str(board.bitstream_name)]
            check_replaceable(output_directory, written + pending)
            report = build_bitstream(design, board, staging_directory, report, options.rate)
            check_area(report, max_luts)
        elif not board.platform_name:
            report = finish_generic_core(design, staging_directory, report, options)
            check_area(report, max_luts)
        elif not board.bitstream_name:
            verilog = (staging_directory / CORE_FILE_NAME).read_text("utf-8")
            write_sources(build_top_level(design, board), verilog, staging_directory)
            report = replace(report, notes=(*report.notes, _VENDOR_BUILD_NOTE))
        page = render_page(report, design.model, table)
        (staging_directory / REPORT_JSON).write_text(report.to_json(), "utf-8")
        (staging_directory / REPORT_PAGE).write_text(page, "utf-8")
    return report
