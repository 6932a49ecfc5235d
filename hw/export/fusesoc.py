"""The FuseSoC core file of an output directory."""

from ..folder import CORE_FILE_NAME, Design
from .rtl.lint_waivers import WAIVER_FILE_NAME
from .templating import render_template
from .testbench import TESTBENCH_FILE_NAME, VECTORS_FILE_NAME


def render_fusesoc_files(design: Design, wrapper_suffixes: list[str]) -> dict[str, str]:
    """Return ``<name>.core`` by its file name. `wrapper_suffixes` name the bus wrappers."""
    text = render_template(
        "fusesoc.core",
        name=design.name,
        module_name=design.module_name,
        core_file_name=CORE_FILE_NAME,
        wrapper_suffixes=wrapper_suffixes,
        testbench_file_name=TESTBENCH_FILE_NAME,
        vectors_file_name=VECTORS_FILE_NAME,
        waiver_file_name=WAIVER_FILE_NAME,
    )
    return {f"{design.name}.core": text}
