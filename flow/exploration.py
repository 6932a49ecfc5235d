"""The `explore` step: trains models of many sizes, and keeps those that no other model beats."""

import json
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed

from ..hw.folder import Design
from ..hw.planning.planner import DeviceFullError
from ..model.fixed_base import FixedPointModel
from ..model.table import Table
from ..model.training.classification.area import estimate_class_head_luts
from ..utils.atomic import PathLike
from ..utils.errors import CheckError, InputError
from ..utils.progress import log
from .data import Data, read_training_table
from .fitting import FixedModelTrainer
from .front import FRONT_JSON, FRONT_PAGE, FrontPoint, RatePoint, render_front_page
from .options import ExploreOptions, FitOptions, GenerateOptions, QuantizeOptions, ReadOptions
from .output_directory import check_replaceable, stage_output
from .planning import compute_area, estimate_report, plan_for_board, select_board
from .quantization import check_formats
from .report.summary import Report

# The trainer's budgets. Doubling the area lowers the loss by a few percent.
_BUDGETS_LUTS = (500, 1000, 2000, 4000, 8000, 16000)
_NEURONS_PER_CLASS = (1, 2, 4, 8, 16)
_LUTS_PER_CLASSIFIER_INPUT = 60  # its clamp, and its bounds in the novelty detector
_COMPARED_RATES = (1e7, 1e8, 1e9)  # each model on the front is also planned for these


@dataclass(frozen=True)
class _PlannedModel:
    model: FixedPointModel
    loss: float
    report: Report


def explore(
    data: Data,
    target: str | None,
    output_directory: PathLike,
    options: ExploreOptions | None = None,
    *,
    reading: ReadOptions | None = None,
    fitting: FitOptions | None = None,
    quantizing: QuantizeOptions | None = None,
) -> list[FrontPoint]:
    """Find the trade-off between loss, area and rate, as `fractile explore` does.

    Writes front.json, front.html and the fixed-point model of each point. The models are trained
    through joblib, so `joblib.parallel_config` can distribute them.

    Args:
        data: The training rows: a path, a `Source`, a `Table`, a DataFrame or a dict of columns.
        target: The name of the column to predict. Optional for a `Table`.
        output_directory: The directory to write.
        options: The board, the rate and the worker count.
        reading: Which columns are inputs.
        fitting: The options of `fit`. Its `max_luts` bounds the area of every point.
        quantizing: The options of `quantize`.

    Returns:
        The Pareto front, in order of increasing area and decreasing loss.

    Raises:
        CheckError: If no model fits the board at the rate.
        InputError: If the data or an option is invalid, or no row can be held out.
    """
    options, output_directory = options or ExploreOptions(), Path(output_directory)
    reading, fitting = reading or ReadOptions(), fitting or FitOptions()
    quantizing = quantizing or QuantizeOptions()
    generating = GenerateOptions(
        board=options.board, family=options.family, clock=options.clock, rate=options.rate
    )
    board = select_board(generating)
    if fitting.neurons or fitting.method != "tuned":
        raise InputError("explore selects the sizes of tuned models: omit --neurons and --method")
    check_replaceable(output_directory, [FRONT_JSON, FRONT_PAGE])
    table = read_training_table(data, target, reading, fitting.classes)
    check_formats(quantizing, table)

    sizes = _list_sizes(fitting, table)
    log.info("Fitting %d sizes of model", len(sizes))
    with Parallel(options.jobs or -1, batch_size=1) as parallel:
        results = parallel(
            delayed(_train_and_plan)(table, size, reading, quantizing, generating) for size in sizes
        )
        front = _select_front(filter(None, results), fitting.max_luts or math.inf)
        if not front:
            raise CheckError(
                f"no model fits {board.name} within the limits: lower --rate, or raise --max-luts"
            )
        log.info("Planning the %d models on the front for other rates", len(front))
        other_rates = parallel(delayed(_plan_other_rates)(each.model, generating) for each in front)

    points = [_create_point(*pair) for pair in zip(front, other_rates, strict=True)]
    with stage_output(output_directory) as staging_directory:
        for point, planned in zip(points, front, strict=True):
            planned.model.save(staging_directory / point.model)
        document = json.dumps([asdict(point) for point in points], indent=2)
        (staging_directory / FRONT_JSON).write_text(document + "\n", "utf-8")
        page = render_front_page(points, table.target, generating)
        (staging_directory / FRONT_PAGE).write_text(page, "utf-8")
    log.info("The chart is in %s", output_directory / FRONT_PAGE)
    return points


def _list_sizes(fitting: FitOptions, table: Table) -> list[FitOptions]:
    """Return the options of each model, largest first so that the workers finish together."""
    sizes, fixed_luts = [], 0
    if fitting.classes:
        class_count = len(np.unique(table.y))
        if fitting.gate != "tables":
            sizes = [
                replace(fitting, neurons=class_count * count, max_luts=None)
                for count in reversed(_NEURONS_PER_CLASS)
            ]
        if fitting.gate == "scores":
            return sizes
        # A classifier's head and inputs can exceed the smallest budget.
        head_luts = estimate_class_head_luts(class_count, class_count, is_class_only=False)
        fixed_luts = math.ceil(head_luts + _LUTS_PER_CLASSIFIER_INPUT * len(table.X))
        fitting = replace(fitting, gate="tables")
    budgets = [fixed_luts + luts for luts in reversed(_BUDGETS_LUTS)]
    max_luts = fitting.max_luts or math.inf
    return [replace(fitting, max_luts=luts) for luts in budgets if luts <= max_luts] + sizes


def _train_and_plan(
    table: Table,
    fitting: FitOptions,
    reading: ReadOptions,
    quantizing: QuantizeOptions,
    generating: GenerateOptions,
) -> _PlannedModel | None:
    """Return the model for `fitting`, or None if it does not fit the board at the rate."""
    network, model = FixedModelTrainer(table, reading, quantizing, generating)(fitting)
    loss = network.summary_.loss
    if math.isnan(loss):
        raise InputError(f"explore compares held-out losses, and {len(table.y)} rows give none")
    try:
        return _PlannedModel(model, loss, _estimate(model, generating))
    except DeviceFullError:
        return None


def _select_front(models: Iterable[_PlannedModel], max_area: float) -> list[_PlannedModel]:
    """Return the models within `max_area` whose loss is below that of every smaller model."""
    front: list[_PlannedModel] = []
    for planned in sorted(models, key=lambda each: (compute_area(each.report), each.loss)):
        if compute_area(planned.report) <= max_area and (
            not front or planned.loss < front[-1].loss
        ):
            front.append(planned)
    return front


def _plan_other_rates(model: FixedPointModel, generating: GenerateOptions) -> list[RatePoint]:
    points = []
    for rate in _COMPARED_RATES:
        with suppress(DeviceFullError):
            report = _estimate(model, replace(generating, rate=rate))
            points.append(RatePoint(rate, compute_area(report)))
    return points


def _estimate(model: FixedPointModel, generating: GenerateOptions) -> Report:
    design = Design(model, plan_for_board(model, generating))
    return estimate_report(design, select_board(generating))


def _create_point(planned: _PlannedModel, other_rates: list[RatePoint]) -> FrontPoint:
    area = compute_area(planned.report)
    return FrontPoint(
        model=f"model-{area}.npz",
        loss=planned.loss,
        area=area,
        queries_per_second=planned.report.queries_per_second,
        latency_ns=planned.report.latency_ns,
        flipflops=planned.report.flipflops,
        other_rates=tuple(other_rates),
    )
