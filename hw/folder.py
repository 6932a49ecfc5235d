"""A design, and how to read it back from an output directory."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..model.fixed_base import FixedPointModel
from ..model.loader import load
from ..utils.errors import InputError
from .plan import Plan
from .plan_file import CoreProperties, read_plan_file
from .unversioned import UnversionedCore

CORE_FILE_NAME = "core.v"
MODEL_FILE_NAME = "model.npz"
PLAN_FILE_NAME = "plan.json"


@dataclass(frozen=True)
class Design:
    """Everything that determines the Verilog of a core.

    In a design from `read_design`, `latency`, `tables` and `build_image` describe the core.v in
    that directory, whichever release generated it. Any other design, including a copy made by
    `dataclasses.replace`, runs the scheduler once, when one of them is first used.

    Attributes:
        model: The fixed-point model that the core implements.
        plan: The lanes, folding and clock of the core.
        name: The prefix of every Verilog module name and C name.
    """

    model: FixedPointModel
    plan: Plan
    name: str = "fractile"
    _recorded_core: CoreProperties | None = field(
        default=None, init=False, repr=False, compare=False
    )

    @property
    def module_name(self) -> str:
        """The name of the Verilog module in core.v."""
        return f"{self.name}_core"

    @property
    def latency(self) -> int:
        """Clock cycles from the transfer of a query to the earliest transfer of its answer."""
        return self._core.latency

    @property
    def tables(self) -> dict[str, list[int]]:
        """The expected words of each ROM in core.v, by the name of its Verilog memory.

        Raises `CheckError` if plan.json has no version and core.v has been modified.
        """
        return self._core.tables

    def build_image(self, model: FixedPointModel) -> list[int]:
        """Return the 32-bit words that load `model` into the core.

        Raises `InputError` if the core is not reloadable, or if `model` does not fit it.
        """
        return self._core.build_image(model)

    @cached_property
    def _core(self) -> CoreProperties:
        if self._recorded_core is not None:
            return self._recorded_core
        from .core import Core  # Amaranth is slow to import, and reading does not need it

        return Core(self.model, self.plan)


def read_model(output_directory: Path | str) -> FixedPointModel:
    """Read the fixed-point model that `generate` or `refit` wrote into `output_directory`.

    Raises `InputError` if the file is missing or damaged, or holds a float model.
    """
    path = Path(output_directory, MODEL_FILE_NAME)
    model = load(path)
    if not isinstance(model, FixedPointModel):
        raise InputError(f"{path} is not a fixed-point model")
    return model


def read_design(output_directory: Path | str) -> Design:
    """Read the design that `generate`, of this release or an earlier one, wrote.

    Raises `InputError` if core.v, model.npz or plan.json is missing from `output_directory`, or
    if one of the last two is damaged or from a later release.
    """
    for file_name in (CORE_FILE_NAME, MODEL_FILE_NAME, PLAN_FILE_NAME):
        if not Path(output_directory, file_name).is_file():
            raise InputError(
                f"{output_directory} holds no {file_name}: it is not an output directory of "
                "`generate`"
            )
    model = read_model(output_directory)
    name, plan, recorded_core = read_plan_file(Path(output_directory, PLAN_FILE_NAME), model)
    design = Design(model, plan, name)
    core = recorded_core or UnversionedCore(Path(output_directory), model, plan)
    object.__setattr__(design, "_recorded_core", core)
    return design
