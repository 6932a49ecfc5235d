"""Writes the files that accompany core.v: bus wrappers, data sheet, firmware and packaging."""

from pathlib import Path

from ..core import Core
from ..folder import CORE_FILE_NAME, Design
from .axi_verilog import build_wrappers
from .datasheet import DATASHEET_FILE_NAME, render_datasheet
from .design_files import write_files
from .firmware import render_firmware_files
from .fusesoc import render_fusesoc_files
from .ipxact import IPXACT_FILE_NAME, render_ipxact
from .rtl.lint_waivers import WAIVER_FILE_NAME, render_lint_waivers
from .verilog import convert_components


def write_integration_files(output_directory: Path | str, design: Design, latency: int) -> None:
    """Write the integration files for the core.v that `write_design` has written for `design`.

    `latency` is that of the core, in clock cycles. Each file is replaced atomically.
    """
    image = []
    if design.plan.reloadable:
        # Not `design.build_image`: for a design that was read, that describes the earlier core.v.
        image = Core(design.model, design.plan).build_image(design.model)
    wrappers = build_wrappers(design, latency)
    files = render_firmware_files(design, image)
    texts = convert_components(
        {f"{design.name}_{suffix}": each for suffix, each in wrappers.items()}
    )
    sources = {f"{suffix}.v": text for suffix, text in zip(wrappers, texts, strict=True)}
    core_verilog = Path(output_directory, CORE_FILE_NAME).read_text("utf-8")
    files |= sources | render_fusesoc_files(design, list(wrappers))
    files[WAIVER_FILE_NAME] = render_lint_waivers({CORE_FILE_NAME: core_verilog, **sources})
    files[IPXACT_FILE_NAME] = render_ipxact(design, wrappers["axi"], "axi")
    files[DATASHEET_FILE_NAME] = render_datasheet(design, latency, wrappers, image)
    write_files(output_directory, files)
