"""A core's firmware files: its C header, its integer model in C99, and its weight image."""

import struct
from collections.abc import Sequence
from pathlib import Path

from ...model.adaptive.fixed import AdaptiveClassifier
from ...model.parameters import Flag
from ...utils.errors import InputError
from ..folder import Design
from ..ir.memory_layout import WORD_BITS
from ..model_id import compute_model_id
from ..records import Record
from ..registers import Control, Status, build_register_map
from .model_parts import describe_gate, describe_head
from .monitor_parts import describe_monitor
from .templating import render_template

WEIGHTS_FILE_NAME = "weights.bin"


def build_template_context(design: Design, image: Sequence[int] = ()) -> dict[str, object]:
    """Return the variables that the C templates and the data sheet share.

    `image` is the weight image of `design.model`, or empty if the core is not reloadable.
    """
    model = design.model
    head_description = describe_head(model)
    monitor = describe_monitor(model)
    columns = monitor.columns if monitor else model.columns
    string_lists = {"INPUT_NAMES": tuple(column.name for column in columns)}
    for field, column in zip(model.query_fields, columns, strict=False):
        if column.categories:
            string_lists[f"{field.name.upper()}_CATEGORIES"] = column.categories
    string_lists.update(head_description.answer_labels)
    return {
        "name": design.name,
        "NAME": design.name.upper(),
        "model": model,
        "monitor": monitor,
        "is_adaptive": isinstance(model, AdaptiveClassifier),
        "columns": columns,
        "plan": design.plan,
        "gate_description": describe_gate(model.gate, model.columns),
        "head_description": head_description,
        "model_id": compute_model_id(model),
        "image": image,
        "string_lists": string_lists,
        "query": Record(model.query_fields),
        "answer": Record(model.answer_fields),
        "registers": build_register_map(model, design.plan.reloadable),
        "Flag": Flag,
        "Status": Status,
        "Control": Control,
    }


def render_firmware_files(design: Design, image: Sequence[int] = ()) -> dict[str, str | bytes]:
    """Return core.h and model.c by file name, and weights.c and weights.bin if `image` is given."""
    context = build_template_context(design, image)
    files: dict[str, str | bytes] = {"core.h": render_template("core.h", **context)}
    if monitor := describe_monitor(design.model):
        inner_context = build_template_context(
            Design(monitor.predictor, design.plan, f"{design.name}_model")
        )
        files["model.c"] = render_template("model.c", **inner_context) + render_template(
            "monitor.c", model_query=inner_context["query"], **context
        )
    else:
        files["model.c"] = render_template("model.c", **context)
    if image:
        files["weights.c"] = render_template("weights.c", **context)
        files[WEIGHTS_FILE_NAME] = struct.pack(f"<{len(image)}I", *image)
    return files


def read_weight_image(output_directory: Path | str) -> list[int]:
    """Return the words of the weights.bin in `output_directory`.

    Raises `InputError` if the file is missing, is empty, or ends within a word.
    """
    path = Path(output_directory, WEIGHTS_FILE_NAME)
    if not path.is_file():
        raise InputError(
            f"{output_directory} holds no {WEIGHTS_FILE_NAME}: "
            "`refit` and `generate --reloadable` write one"
        )
    data = path.read_bytes()
    word_count, extra_bytes = divmod(len(data), WORD_BITS // 8)
    if not word_count or extra_bytes:
        raise InputError(f"{path} is truncated: it has {len(data)} bytes")
    return list(struct.unpack(f"<{word_count}I", data))
