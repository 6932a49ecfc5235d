"""`run`: fit, quantize, generate and verify in sequence."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ..model.adaptive.fixed import check_time_constant
from ..model.fixed_base import FixedPointModel
from ..model.quantization.quantizer import log_quantization_report
from ..model.table import Table
from ..model.table.example import make_example_table
from ..sim.verify import Verification
from ..utils.atomic import PathLike
from ..utils.errors import InputError
from ..utils.progress import log
from . import generation
from .data import Data, read_model_table, read_training_table, resolve_source
from .evaluation import score_data, score_table
from .evaluation_results import Evaluation
from .fitting import FixedModelTrainer
from .labeled_rows import check_test_data
from .models import Network
from .options import (
    DEFAULT_OUTPUT_DIRECTORY,
    FitOptions,
    GenerateOptions,
    QuantizeOptions,
    ReadOptions,
    VerifyOptions,
)
from .quantization import check_formats
from .report.page import REPORT_PAGE
from .report.summary import Report
from .sizing import Candidate, build_within_area, select_model_size
from .verification import verify

_EXAMPLE_KEEP = 4  # the built-in example shows a mixture, with its exp table and bisection


@dataclass(frozen=True)
class RunResult:
    """The result of each step of `run`. `evaluation` is None without test rows."""

    network: Network
    model: FixedPointModel
    report: Report
    verification: Verification
    output_directory: Path
    evaluation: Evaluation | None = None


def run(
    data: Data | None = None,
    target: str | None = None,
    output_directory: PathLike = DEFAULT_OUTPUT_DIRECTORY,
    *,
    test: Data | None = None,
    reading: ReadOptions | None = None,
    fitting: FitOptions | None = None,
    quantizing: QuantizeOptions | None = None,
    generating: GenerateOptions | None = None,
    verifying: VerifyOptions | None = None,
    program: bool = False,
    on_summary: Callable[[str], object] | None = None,
) -> RunResult:
    """Take a table to a verified core, as `fractile run` does.

    Unless `fitting` specifies a size or a method, smaller models are trained if the default one
    is too slow or too large for the board. With `fitting.max_luts`, a model whose routed area
    exceeds that limit is replaced by a smaller one.

    Args:
        data: The training rows: a path, a `Source`, a `Table`, a DataFrame or a dict of columns.
            None selects the built-in example.
        target: The name of the column to predict. Optional for a `Table`.
        output_directory: The directory to write.
        test: Rows to score the fixed-point model on, as `evaluate` does. report.html shows them
            in place of the training rows.
        reading: Which columns are inputs.
        fitting: The options of `fit`.
        quantizing: The options of `quantize`.
        generating: The options of `generate`.
        verifying: The options of `verify`.
        program: Build a bitstream, and load it into the attached board once the core is verified.
        on_summary: Called with the summary of each step, as that step ends.

    Raises:
        CheckError: If the design does not fit, misses timing or differs from the model.
        InputError: If the data or an option is invalid.
    """
    reading = reading or ReadOptions()
    fitting = fitting or FitOptions()
    quantizing = quantizing or QuantizeOptions()
    generating = generating or GenerateOptions()
    output_directory = Path(output_directory)
    if program:
        generating = replace(generating, bitstream=True)

    # Fitting can take minutes, so every check that needs no model comes first.
    generation.check_generate_arguments(output_directory, generating)
    if fitting.classes and generating.monitor:
        raise InputError("a classifier has no limits: omit --monitor")
    if generating.class_only and not fitting.classes:
        raise InputError("--class-only needs --classes")
    if generating.adaptive:
        fitting = _select_adaptive_gate(fitting)
        check_time_constant(generating.time_constant)
    if fitting.classes and generating.cdf:
        raise InputError("a classifier has no CDF: omit --cdf")
    if fitting.classes and generating.quantiles:
        raise InputError("a classifier has no quantiles: omit --quantiles")
    table = _read_table_or_example(data, target, reading, fitting)
    if fitting.classes and table.target in quantizing.formats:
        raise InputError(f"--format cannot apply to {table.target!r}, which holds class labels")
    check_formats(quantizing, table)
    if test is not None:
        test = resolve_source(test, reading.missing)
        check_test_data(test, table, fitting.classes)

    def emit_summary(step_result: object) -> None:
        if on_summary is not None:
            on_summary(str(step_result))

    train = FixedModelTrainer(table, reading, quantizing, generating)

    def select(options: FitOptions) -> Candidate:
        is_demo = data is None and options == FitOptions(seed=options.seed)
        preferred = replace(options, gate="scores", keep=_EXAMPLE_KEEP) if is_demo else None
        return select_model_size(train, options, generating, preferred)

    def build(selected: Candidate) -> tuple[Candidate, Evaluation | None, Report]:
        emit_summary(selected.network.summary_)
        log_quantization_report(selected.model, table.X, table.y)
        evaluation = None
        if test is None:
            sample = score_table(selected.model, table, training=table)
        else:
            sample = score_data(selected.model, test, training=table)
            if generating.monitor:  # its report plots every row in order
                sample = replace(sample, whole_table=read_model_table(test, selected.model))
            evaluation = sample.evaluation
            emit_summary(evaluation)
        report = generation.generate(
            selected.model, output_directory, generating, data=sample, max_luts=fitting.max_luts
        )
        return selected, evaluation, report

    selected, evaluation, report = build_within_area(select, build, fitting)
    emit_summary(report)
    verification = verify(output_directory, verifying, data=table)
    emit_summary(verification)
    if program:
        generation.program(output_directory, generating.board)
    log.info("The report is %s", output_directory / REPORT_PAGE)
    return RunResult(
        selected.network, selected.model, report, verification, output_directory, evaluation
    )


def _select_adaptive_gate(fitting: FitOptions) -> FitOptions:
    """Return `fitting` with the only gate that can adapt, or raise `InputError`."""
    if not fitting.classes:
        raise InputError("--adaptive needs --classes: a quantile model adapts with --monitor")
    if fitting.gate not in ("auto", "scores"):
        raise InputError(f"--adaptive needs --gate scores, got --gate {fitting.gate}")
    return replace(fitting, gate="scores")


def _read_table_or_example(
    data: Data | None, target: str | None, reading: ReadOptions, fitting: FitOptions
) -> Table:
    if data is not None:
        return read_training_table(data, target, reading, fitting.classes)
    if fitting.classes or reading.lags:
        raise InputError("--classes and --lags need DATA: the built-in example supports neither")
    if target is not None or reading != ReadOptions():
        raise InputError("an option names columns, but DATA, the table that has them, is missing")
    return make_example_table()
