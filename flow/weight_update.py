"""The `refit` and `load` steps: new weights for a reloadable core."""

from dataclasses import dataclass, replace
from pathlib import Path

from ..boards.driver import connect
from ..hw.export.design_files import write_files
from ..hw.export.firmware import WEIGHTS_FILE_NAME, read_weight_image, render_firmware_files
from ..hw.folder import CORE_FILE_NAME, MODEL_FILE_NAME, read_design, read_model
from ..hw.model_id import compute_model_id
from ..model import refit as retraining
from ..model.fixed_base import FixedPointModel
from ..utils.atomic import PathLike
from ..utils.errors import InputError
from .data import Data, read_retraining_table
from .output_directory import check_replaceable, stage_output


@dataclass(frozen=True)
class WeightUpdate:
    """A model whose weights are in `directory`, and the 32-bit ID that a core reports for it."""

    model: FixedPointModel
    model_id: int
    directory: Path


def refit(
    core_directory: PathLike, data: Data, output_directory: PathLike, *, seed: int = 0
) -> WeightUpdate:
    """Train new weights within a reloadable core's sizes and formats, as `fractile refit` does.

    Args:
        core_directory: An output directory of `generate` with `reloadable=True`.
        data: The new training rows, with the model's inputs and target.
        output_directory: The directory for the new model, its weight image and its firmware.
        seed: The random seed.

    Raises:
        InputError: If the core is not reloadable, the data is invalid or outside the core's
            ranges, or a file in `output_directory` would be lost.
    """
    output_directory = Path(output_directory)
    design = read_design(Path(core_directory))
    if not design.plan.reloadable:
        raise InputError(
            f"the core in {core_directory} has its weights built in: generate --reloadable"
        )
    if (output_directory / CORE_FILE_NAME).exists():
        raise InputError(
            f"{output_directory} holds a core, which would be lost: choose another directory"
        )
    check_replaceable(output_directory, [MODEL_FILE_NAME, WEIGHTS_FILE_NAME])

    table = read_retraining_table(data, design.model)
    model = retraining.refit(design.model, table.X, table.y, random_state=seed)
    image = design.build_image(model)
    files = render_firmware_files(replace(design, model=model), image)
    with stage_output(output_directory) as staging_directory:
        model.save(staging_directory / MODEL_FILE_NAME)
        write_files(staging_directory, files)
    return WeightUpdate(model, compute_model_id(model), output_directory)


def load(directory: PathLike, port: str) -> WeightUpdate:
    """Load weights into the reloadable core on a board, as `fractile load` does.

    Args:
        directory: An output directory of `refit`, or of `generate` with `reloadable=True`.
        port: The board's serial port, such as /dev/ttyUSB1 or COM3.

    Raises:
        CheckError: If the board does not answer, or rejects the weights.
        InputError: If the weight image is invalid, or `port` cannot be opened.
    """
    directory = Path(directory)
    image, model = read_weight_image(directory), read_model(directory)
    model_id = compute_model_id(model)
    if image[-1] != model_id:
        raise InputError(
            f"{directory / WEIGHTS_FILE_NAME} is truncated, or does not belong to {MODEL_FILE_NAME}"
        )
    with connect(model, port, image):
        return WeightUpdate(model, model_id, directory)
