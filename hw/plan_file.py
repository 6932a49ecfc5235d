"""plan.json: the plan of a generated core, and the properties that its scheduling determined.

The properties are recorded so that `verify`, `refit` and `load` never depend on the scheduler of
the release that reads the file. docs/formats.md describes the keys, which never change.
"""

import hashlib
import json
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..model.fixed_base import FixedPointModel
from ..utils.errors import InputError
from .ir.memory_layout import MemoryLayout
from .plan import Plan
from .weight_image import ImageLayout, require_image_layout

FORMAT_VERSION = 1

# The stored key of each field of `Plan`, in field order. A new field appends its key.
PLAN_KEYS = (
    "lanes",
    "interval",
    "clock_mhz",
    "family",
    "dsps",
    "beats",
    "steps",
    "interleaved",
    "radix",
    "bram_luts",
    "reloadable",
    "margin",
)


class CoreProperties(Protocol):
    """The results of scheduling that verification and reloading need."""

    @property
    def latency(self) -> int:
        """Clock cycles from the transfer of a query to the earliest transfer of its answer."""

    @property
    def tables(self) -> dict[str, list[int]]:
        """The words of each ROM, by the name of its Verilog memory."""

    def build_image(self, model: FixedPointModel) -> list[int]:
        """Return the words that load `model` into the core."""


@dataclass(frozen=True, eq=False)
class RecordedCore:
    """The `CoreProperties` that plan.json holds.

    `image_layout` and `initial_image_digest` are None unless the core is reloadable.
    """

    latency: int
    tables: dict[str, list[int]]
    image_layout: ImageLayout | None
    initial_image_digest: str | None

    def build_image(self, model: FixedPointModel) -> list[int]:
        layout = require_image_layout(self.image_layout)
        if _compute_initial_image_digest(layout) != self.initial_image_digest:
            raise InputError(
                "plan.json and model.npz do not give the weight image that the core was generated "
                "with: restore both files, or generate the core again"
            )
        return layout.build_image(model)


class PlanFile(NamedTuple):
    """The contents of plan.json. `core` is None in a file without a version."""

    name: str
    plan: Plan
    core: RecordedCore | None


def format_plan_file(
    name: str,
    plan: Plan,
    latency: int,
    tables: dict[str, list[int]],
    image_layout: ImageLayout | None,
) -> str:
    """Return the text of plan.json. See `Design` and `CoreProperties` for the parameters."""
    document = {
        "version": FORMAT_VERSION,
        "name": name,
        "plan": dict(zip(PLAN_KEYS, astuple(plan), strict=True)),
        "latency_cycles": latency,
        "tables": {
            table_name: " ".join(f"{word:x}" for word in words)
            for table_name, words in tables.items()
        },
        "weight_image": None if image_layout is None else _encode_image_layout(image_layout),
    }
    return json.dumps(document, indent=2) + "\n"


def read_plan_file(path: Path, model: FixedPointModel) -> PlanFile:
    """Read the plan.json at `path`, which describes a core for `model`.

    Raises `InputError` if the file is damaged, or has a later format version.
    """
    try:
        document = json.loads(path.read_bytes())
        version = document.get("version", 0)
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} has the newer format {version}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade Fractile"
            )
        plan = _decode_plan(path, document["plan"])
        core = _decode_core(document, model) if version else None
        return PlanFile(document["name"], plan, core)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _decode_plan(path: Path, stored_plan: dict[str, Any]) -> Plan:
    if unknown_keys := sorted(stored_plan.keys() - set(PLAN_KEYS)):
        raise InputError(
            f"{path} is damaged, or from a newer Fractile: unknown plan key {unknown_keys[0]!r}"
        )
    # A file from before a field was appended lacks the last keys, which take their defaults.
    return Plan(*(stored_plan[key] for key in PLAN_KEYS[: len(stored_plan)]))


def _decode_core(document: dict[str, Any], model: FixedPointModel) -> RecordedCore:
    latency = int(document["latency_cycles"])
    tables = {
        table_name: [int(word, 16) for word in words.split()]
        for table_name, words in document["tables"].items()
    }
    stored_image = document["weight_image"]
    if stored_image is None:
        return RecordedCore(latency, tables, None, None)
    memories = tuple(_decode_memory_layout(memory) for memory in stored_image["memories"])
    layout = ImageLayout(model, memories)
    return RecordedCore(latency, tables, layout, stored_image["sha256"])


def _encode_image_layout(layout: ImageLayout) -> dict[str, Any]:
    memories = [
        {
            "column_bits": " ".join(map(str, memory.column_bits)),
            "weight_indices": " ".join(map(str, memory.weight_indices.ravel())),
        }
        for memory in layout.memories
    ]
    return {"sha256": _compute_initial_image_digest(layout), "memories": memories}


def _decode_memory_layout(stored_memory: dict[str, str]) -> MemoryLayout:
    column_bits = tuple(map(int, stored_memory["column_bits"].split()))
    weight_indices = np.array(stored_memory["weight_indices"].split(), dtype=np.int64)
    return MemoryLayout(weight_indices.reshape(-1, len(column_bits)), column_bits)


def _compute_initial_image_digest(layout: ImageLayout) -> str | None:
    """Return the SHA-256 of the initial weights.bin, or None if the layout exceeds the model."""
    try:
        words = layout.build_image(layout.initial_model)
    except IndexError:
        return None
    return hashlib.sha256(np.array(words, dtype="<u4").tobytes()).hexdigest()
