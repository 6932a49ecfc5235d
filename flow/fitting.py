"""The `fit` step: trains a float network on a table."""

from dataclasses import dataclass, replace

from ..model import PosteriorNetwork, QuantileNetwork
from ..model.fixed_base import FixedPointModel
from ..model.table import Table
from ..model.training.area import Resize
from ..utils.atomic import PathLike, check_output_path
from ..utils.errors import InputError
from ..utils.progress import log
from .data import Data, get_data_path, read_training_table
from .model_annotations import annotate_network
from .models import Network, resolve_model
from .options import FitOptions, GenerateOptions, QuantizeOptions, ReadOptions
from .planning import configure_model
from .quantization import quantize_on_table
from .sizing import select_model_size

_MAX_RESIZED_SHARE = 0.25  # of the area; after a larger change, another form may be better


def fit(
    data: Data,
    target: str | None = None,
    options: FitOptions | None = None,
    *,
    reading: ReadOptions | None = None,
    generating: GenerateOptions | None = None,
    output: PathLike | None = None,
) -> Network:
    """Train a float network, as `fractile fit` does.

    Args:
        data: The training rows: a path, a `Source`, a `Table`, a DataFrame or a dict of columns.
        target: The name of the column to predict. Optional for a `Table`.
        options: Which network to train.
        reading: Which columns are inputs.
        generating: The core whose area `options.max_luts` bounds, with default word lengths.
        output: A file to save the model to.

    Returns:
        The fitted estimator. Its `summary_` has the validation loss and the baselines.

    Raises:
        CheckError: If no model is within `options.max_luts`.
        InputError: If the data or an option is invalid, or `output` would overwrite `data`.
    """
    options, reading = options or FitOptions(), reading or ReadOptions()
    if output is not None:
        check_output_path(output, get_data_path(data))
    table = read_training_table(data, target, reading, options.classes)
    if options.max_luts is None:
        network = fit_table(table, options, reading, GenerateOptions()).network
    else:
        generating = generating or GenerateOptions()
        train = FixedModelTrainer(table, reading, QuantizeOptions(), generating)
        network = select_model_size(train, options, generating).network
    if output is not None:
        network.save(output)
    return network


@dataclass
class FixedModelTrainer:
    """Fits and quantizes models of one table. It resizes the last fit's tables where it can."""

    table: Table
    reading: ReadOptions
    quantizing: QuantizeOptions
    generating: GenerateOptions
    _last_fit: TableFit | None = None

    def __call__(self, fitting: FitOptions) -> tuple[Network, FixedPointModel]:
        """Return a fitted network, and its fixed-point model with the fields of `generating`."""
        network = self._last_fit.resize_network(fitting) if self._last_fit else None
        if network is None:
            self._last_fit = fit_table(self.table, fitting, self.reading, self.generating)
            network = self._last_fit.network
        model = quantize_on_table(resolve_model(network), self.table, self.quantizing)
        return network, configure_model(model, self.generating)


@dataclass(frozen=True)
class TableFit:
    """A network that was fitted to `table` with `options`."""

    table: Table
    options: FitOptions
    network: Network
    resize: Resize[Network] | None

    def resize_network(self, options: FitOptions) -> Network | None:
        """Return the network for `options` if they differ only by a similar `max_luts`."""
        max_luts = options.max_luts
        if not (self.resize and max_luts and options == replace(self.options, max_luts=max_luts)):
            return None
        if abs(max_luts / self.network.summary_.estimated_luts - 1) > _MAX_RESIZED_SHARE:
            return None
        network = self.resize(max_luts)
        annotate_network(network, self.table)
        return network


def fit_table(
    table: Table, options: FitOptions, reading: ReadOptions, generating: GenerateOptions
) -> TableFit:
    """Train a network on `table`, which was read with the options `reading`.

    Here `options.max_luts` is the trainer's own budget, for one lane without the serial link.
    """
    if options.ordered and table.groups is not None:
        raise InputError("--ordered and --group exclude each other: give one of them")
    log.info("Fitting %r on %d rows of %d input(s)", table.target, len(table.y), len(table.X))
    ordered = options.ordered
    if ordered is None and reading.lags and table.groups is None:
        ordered = True
    network: Network
    if options.classes:
        network = PosteriorNetwork(
            gate=options.gate, max_luts=options.max_luts, class_only=generating.class_only
        )
    else:
        network = QuantileNetwork(options.method, gate=options.gate, max_luts=options.max_luts)
        if options.max_luts and generating.quantiles:
            network.set_params(level_count=len(generating.quantiles))
    network.set_params(
        n_neurons=options.neurons,
        keep=options.keep,
        random_state=options.seed,
        novelty=options.novelty,
        ordered=ordered,
    )
    if options.teacher is not None:
        network.set_params(teacher=options.teacher)
    resize = network.fit_resizable(table.X, table.y, target_name=table.target, groups=table.groups)
    annotate_network(network, table)
    return TableFit(table, options, network, resize)
