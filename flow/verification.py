"""The `verify` step: simulates a generated core against its fixed-point model."""

from pathlib import Path

from ..hw.folder import read_design
from ..sim import verify as simulation
from ..sim.verify import Verification
from ..utils.atomic import PathLike
from .data import Data, read_model_table
from .options import VerifyOptions


def verify(
    directory: PathLike, options: VerifyOptions | None = None, *, data: Data | None = None
) -> Verification:
    """Compare every output bit of a core with its model, as `fractile verify` does.

    Args:
        directory: An output directory of `generate`.
        options: How much to simulate.
        data: Rows with the model's inputs and target, to simulate besides the generated queries.

    Returns:
        What was simulated, and the error of the fixed-point model. `print` gives a summary.

    Raises:
        CheckError: If the core differs from the model.
        InputError: If the directory, the data or an option is invalid.
    """
    options, directory = options or VerifyOptions(), Path(directory)
    inputs = targets = None
    if data is not None:
        table = read_model_table(data, read_design(directory).model)
        inputs, targets = table.X, table.y
    return simulation.verify(
        directory,
        inputs,
        targets,
        queries=options.queries,
        netlist=options.netlist,
        waves=options.waves,
    )
