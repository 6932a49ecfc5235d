"""The steps of `generate` for `--board generic`: a core for the user's own design and tools."""

from dataclasses import replace
from pathlib import Path

from ..boards.synthesis import count_synthesized_cells
from ..hw.export.constraints import render_constraint_files
from ..hw.export.design_files import write_files
from ..hw.folder import CORE_FILE_NAME, Design
from ..utils.progress import log
from .options import GenerateOptions
from .report.summary import Report


def finish_generic_core(
    design: Design, directory: Path, report: Report, options: GenerateOptions
) -> Report:
    """Write the constraints beside the core.v in `directory`, and return the final report.

    With `options.synthesize`, Yosys's counts replace the estimated area, which moves to a note.
    """
    write_files(directory, render_constraint_files(design))
    report = replace(report, family=options.family or report.family)
    if not options.synthesize:
        return report
    log.info("Synthesizing for %s", design.plan.family)
    verilog = (directory / CORE_FILE_NAME).read_text("utf-8")
    counts = count_synthesized_cells(verilog, design.module_name, design.plan.family)
    note = (
        f"The area is Yosys's count. The estimate was {report.luts:,} LUTs "
        f"and {report.flipflops:,} flip-flops."
    )
    return replace(report, source="synthesized", notes=(*report.notes, note), **counts._asdict())
