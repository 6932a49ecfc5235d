"""The options of each step. A field has the name and the default of its command-line option.

The command line imports this module to build its help, so it must not import NumPy.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import TYPE_CHECKING

from ..utils.errors import InputError

if TYPE_CHECKING:
    from ..model.formats import Field

DEFAULT_QUANTILES = (0.05, 0.5, 0.95)
DEFAULT_OUTPUT_DIRECTORY = "fractile-out"
FAMILY_NAMES = ("ice40", "ecp5", "gowin", "xilinx7", "ultrascale", "intel")
SIMULATED_PORT = "sim"  # the value of `PredictOptions.on` that selects the simulated board


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How the columns of a training table become inputs.

    The file's own format (delimiter, encoding and so on) belongs to `model.table.Source`.

    Attributes:
        inputs: The input columns. Empty selects every column but the target.
        ignore: Columns to leave out.
        categories: Numeric columns to read as category labels.
        lags: The number of earlier values of each column to add as inputs.
        group: The column that identifies each row's specimen. It is not an input, and the rows of
            one specimen are never split between training and validation.
        missing: "drop" leaves out incomplete rows, and "learn" gives each incomplete input a valid
            bit. None refuses missing values, unless a `Source` has such a setting.
    """

    inputs: Sequence[str] = ()
    ignore: Sequence[str] = ()
    categories: Sequence[str] = ()
    lags: int = 0
    group: str | None = None
    missing: str | None = None

    def __post_init__(self) -> None:
        for parameter in ("inputs", "ignore", "categories"):
            names = getattr(self, parameter)
            if isinstance(names, str):
                raise InputError(f"{parameter} must be a list of column names, got {names!r}")
            object.__setattr__(self, parameter, tuple(names))
        if self.lags < 0:
            raise InputError(f"lags must be an integer of 0 or more, got {self.lags!r}")


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    """Which network to train. `QuantileNetwork` and `PosteriorNetwork` document the values.

    Attributes:
        classes: The target holds class labels, so train a classifier.
        method: "tuned", "kernel", "lvq" or "grid". For quantiles only.
        neurons: The neuron count. None selects it from the data.
        keep: The number of neurons that contribute to each answer.
        gate: "auto", "tables", "scores", or for quantiles also "tree".
        max_luts: The limit on the report's area: LUTs + 200 × DSPs + 300 × block RAMs.
        teacher: A model to distil: the path of an ONNX file, or a fitted estimator.
        novelty: Train the detector that flags rows unlike any training row.
        ordered: Whether consecutive rows depend on each other, so that validation must use
            contiguous blocks. None detects it, except that lags without a group imply True.
        seed: The random seed. The same seed gives the same model.
    """

    classes: bool = False
    method: str = "tuned"
    neurons: int | None = None
    keep: int | None = None
    gate: str = "auto"
    max_luts: int | None = None
    teacher: object = None
    novelty: bool = True
    ordered: bool | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        _check_count("max_luts", self.max_luts)
        if self.classes and (self.method != "tuned" or self.gate == "tree"):
            raise InputError(
                "--method and --gate tree apply to quantiles and do not go with --classes, "
                f"got method={self.method!r} and gate={self.gate!r}"
            )


@dataclass(frozen=True, kw_only=True)
class QuantizeOptions:
    """The word lengths and port formats of the fixed-point model.

    Attributes:
        bits: One word length for all signals, or word lengths by signal or column name. The
            remaining signals get the shortest lengths that stay within `tolerance`.
        formats: Fixed port formats, by the name of an input column or of the target.
        tolerance: The fraction of the loss that rounding may add. None selects it from the data.
        level_range: The lowest and highest quantile level that the core accepts.
    """

    bits: int | Mapping[str, int] | None = None
    formats: Mapping[str, Field] = field(default_factory=dict)
    tolerance: float | None = None
    level_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None and not self.tolerance >= 0:
            raise InputError(f"tolerance must be 0 or more, got {self.tolerance:g}")
        if self.level_range is not None and not 0 < self.level_range[0] < self.level_range[1] < 1:
            raise InputError(
                f"level_range must be two increasing levels in (0, 1), got {self.level_range}"
            )


@dataclass(frozen=True, kw_only=True)
class GenerateOptions:
    """Which core to generate, and for which board.

    Attributes:
        board: A name that `fractile boards` lists.
        family: For the board "generic", the FPGA family: one of `FAMILY_NAMES`.
        clock: For the board "generic", the clock in Hz. None lets the planner choose it.
        rate: The required queries per second; the smallest core that reaches it is generated.
            None generates one lane, at the fastest clock that adds little area.
        bitstream: Also synthesize, place and route the design.
        synthesize: For the board "generic", report Yosys's cell counts in place of the estimate.
        cdf: The core also takes a target value y and returns F(y | x).
        reloadable: Store the weights in memory, so that `refit` and `load` can replace them.
        quantiles: The levels that the core returns for each row. None makes the level an input.
        monitor: Generate a monitor, which takes samples and returns adaptive limits at `quantiles`.
        persistence: The consecutive samples outside the band that raise a monitor's alarm.
        class_only: A classifier's core returns only the class and the flags.
        adaptive: A classifier's core learns from each row's label, or else from its own decision.
        time_constant: The rows that an adaptive neuron averages: a power of two. None selects it
            from the model.
        name: The prefix of the Verilog modules and the C identifiers.
    """

    board: str = "ulx3s-85f"
    family: str | None = None
    clock: float | None = None
    rate: float | None = None
    bitstream: bool = False
    synthesize: bool = False
    cdf: bool = False
    reloadable: bool = False
    quantiles: Sequence[float] | None = None
    monitor: bool = False
    persistence: int | None = None
    class_only: bool = False
    adaptive: bool = False
    time_constant: int | None = None
    name: str = "fractile"

    def __post_init__(self) -> None:
        if self.monitor and (self.cdf or self.reloadable):
            raise InputError("--monitor does not go with --cdf or --reloadable")
        if self.adaptive and (self.monitor or self.reloadable):
            raise InputError("--adaptive does not go with --monitor or --reloadable")
        if self.time_constant is not None and not self.adaptive:
            raise InputError(f"--time-constant {self.time_constant} needs --adaptive")
        if self.persistence is not None and not self.monitor:
            raise InputError(f"--persistence {self.persistence} needs --monitor")
        if self.quantiles is not None:
            object.__setattr__(self, "quantiles", _validate_levels(self.quantiles))
        if self.rate is not None and not 0 < self.rate < math.inf:
            raise InputError(
                f"rate must be a positive number of queries per second, got {self.rate:g}"
            )


@dataclass(frozen=True, kw_only=True)
class ExploreOptions:
    """For which hardware `explore` compares models.

    Attributes:
        board: A name that `fractile boards` lists.
        family: For the board "generic", the FPGA family: one of `FAMILY_NAMES`.
        clock: For the board "generic", the clock in Hz. None lets the planner choose it.
        rate: The required queries per second. None compares single lanes at one row a clock.
        jobs: The number of models to train at once. None uses every processor core.
    """

    board: str = GenerateOptions.board
    family: str | None = None
    clock: float | None = None
    rate: float | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        _check_count("jobs", self.jobs)


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    """How much of a core to simulate.

    Attributes:
        queries: The number of queries. None selects it from the size of the core.
        netlist: Also simulate the synthesized netlist.
        waves: Write a waveform into the core's directory.
    """

    queries: int | None = None
    netlist: bool = False
    waves: bool = False

    def __post_init__(self) -> None:
        if self.queries is not None and self.queries < 1:
            raise InputError(f"queries must be 1 or more, got {self.queries}")


@dataclass(frozen=True, kw_only=True)
class MonitorOptions:
    """The limits and the alarm of a monitor, and what computes them.

    Attributes:
        quantiles: Two or more levels, of which the outer two are the band. None selects the
            model's constant levels if it has any, or else 0.001 and 0.999.
        persistence: The consecutive samples outside the band that raise the alarm. None selects
            that of a generated monitor's model, or else 1.
        static: Turn adaptation off, so that the limits are the model's quantiles.
        on: "sim" for a simulated core, or the serial port of a board. None computes in software.
    """

    quantiles: Sequence[float] | None = None
    persistence: int | None = None
    static: bool = False
    on: str | None = None


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """Which columns to predict, and what computes them.

    Attributes:
        quantiles: Levels in (0, 1), for a quantile model. None selects `DEFAULT_QUANTILES`.
        log_ratios: Add a classifier's log-likelihood ratios.
        flags: Add the column "flags", with the `Flag` bits of each row.
        on: "sim" for a simulated board, or the serial port of a board. None computes in software.
    """

    quantiles: Sequence[float] | None = None
    log_ratios: bool = False
    flags: bool = False
    on: str | None = None


def _check_count(parameter: str, value: object) -> None:
    if value is not None and (
        not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1
    ):
        raise InputError(f"{parameter} must be an integer of 1 or more, got {value!r}")


def _validate_levels(quantiles: Sequence[float]) -> tuple[float, ...]:
    """Return `quantiles` as a tuple, or raise `InputError` unless they are distinct levels."""
    message = f"quantiles must be a list of distinct levels in (0, 1), got {quantiles!r}"
    try:
        levels = tuple(map(float, quantiles))
    except (TypeError, ValueError) as error:
        raise InputError(message) from error
    if not levels or len(set(levels)) < len(levels) or not all(0 < level < 1 for level in levels):
        raise InputError(message)
    return levels
