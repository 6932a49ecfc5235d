"""One run of table boosting to a given area, which can continue from an earlier one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..area import Resize
from .booster import BoosterState, TableBooster

POLISHING_SWEEPS = 5  # over all tables of a model that continues on other rows

type RunResult[Model] = tuple[Model, TableRun[Model]]


@dataclass(frozen=True)
class TableRun[Model]:
    """The rows of a run, and the model that it starts from.

    Attributes:
        start: Returns an empty booster, and the function that exports its model.
        state: The model to continue from, if any.
        sweep_count: How often to refit each table at the end.
    """

    start: Callable[[], tuple[TableBooster, Callable[[TableBooster], Model]]]
    state: BoosterState | None = None
    sweep_count: int = 0

    def train(self, table_luts: float) -> RunResult[Model]:
        """Return the model of `table_luts`, and the run that continues from it."""
        booster, export_model = self.start()
        if self.state:
            booster.restore_state(self.state)
        booster.resize(table_luts)
        booster.polish(table_luts, self.sweep_count)
        return export_model(booster), TableRun(self.start, booster.save_state())


def _train_serially[Model](
    runs: Sequence[TableRun[Model]], table_luts: float
) -> list[RunResult[Model]]:
    return [run.train(table_luts) for run in runs]


def combine_runs[Model, Result](
    results: Sequence[RunResult[Model]],
    fixed_luts: float,
    table_luts: float,
    create_result: Callable[[Sequence[Model], float, Resize[Result]], Result],
    train: Callable[[Sequence[TableRun[Model]], float], list[RunResult[Model]]] = _train_serially,
) -> Result:
    """Return ``create_result(models, area, resize)``, where `resize` continues every run.

    `fixed_luts` is the area beside the tables, and `train` calls `TableRun.train` on each run.
    """
    models, runs = zip(*results, strict=True)

    def resize(max_luts: float) -> Result:
        luts = max(max_luts - fixed_luts, 0)
        return combine_runs(train(runs, luts), fixed_luts, luts, create_result, train)

    return create_result(models, fixed_luts + table_luts, resize)
