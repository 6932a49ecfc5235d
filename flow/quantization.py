"""The `quantize` step: converts a float model to the fixed-point model of the hardware."""

from collections.abc import Mapping

from ..model.fixed_base import FixedPointModel
from ..model.quantization import port_formats, quantizer
from ..model.table import Table
from ..utils.atomic import PathLike, check_output_path
from ..utils.progress import log
from .data import Data, get_data_path, read_model_table
from .models import Model, ModelLike, get_model_path, resolve_model
from .options import QuantizeOptions


def quantize(
    model: ModelLike,
    data: Data,
    options: QuantizeOptions | None = None,
    *,
    output: PathLike | None = None,
) -> FixedPointModel:
    """Make the fixed-point model that the hardware computes, as `fractile quantize` does.

    The signal formats and the comparison with the float model are logged at level INFO.

    Args:
        model: A path, a model or a fitted network. A fixed-point model is quantized again, from
            the float model that it contains.
        data: Rows with the model's inputs and target, on which the rounding error is measured.
        options: Word lengths and port formats.
        output: A file to save the fixed-point model to.

    Raises:
        InputError: If the model, the data or an option is invalid, or `output` would overwrite
            an input file.
    """
    options = options or QuantizeOptions()
    if output is not None:
        check_output_path(output, get_model_path(model), get_data_path(data))
    resolved = resolve_model(model)
    table = read_model_table(data, resolved)
    check_formats(options, table)
    fixed_model = quantize_on_table(resolved, table, options)
    quantizer.log_quantization_report(fixed_model, table.X, table.y)
    if output is not None:
        fixed_model.save(output)
    return fixed_model


def check_formats(options: QuantizeOptions, table: Table) -> None:
    """Raise `InputError` if `options.formats` does not suit `table`. Needs no fitted model."""
    port_formats.check_formats(options.formats, {**table.X, table.target: table.y}, table.target)


def quantize_on_table(model: Model, table: Table, options: QuantizeOptions) -> FixedPointModel:
    """Quantize `model` on the rows of `table`, without logging the result."""
    bits = options.bits
    if isinstance(bits, Mapping):  # the quantizer calls the inputs x0, x1 and so on
        signal_names = {column.name: f"x{index}" for index, column in enumerate(model.columns)}
        bits = {signal_names.get(name, name): length for name, length in bits.items()}
    log.info("Quantizing")
    return quantizer.quantize(
        model.source if isinstance(model, FixedPointModel) else model,
        table.X,
        bits=bits,
        tolerance=options.tolerance,
        formats=options.formats,
        level_range=options.level_range or quantizer.DEFAULT_LEVEL_RANGE,
    )
