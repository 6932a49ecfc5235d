"""The parameters of a fixed-point model that a reloadable core keeps in memory.

Everything else is built into the core: formats, input and target curves, tables and shifts.
"""

from collections.abc import Iterator
from copy import replace
from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np

from ...utils.arrays import Ints
from ...utils.errors import InputError
from ..fixed_base import FixedPointModel
from ..integer.interfaces import LoadableArray
from ..storage_keys import STORAGE_KEYS

_SOFTWARE_ONLY_KEYS = {"source", "answers_cdf", "z_step", "z_offset"}


@dataclass(frozen=True, eq=False)
class LoadableParameters:
    """The loadable parameters of `model` as one vector, whose entry 0 is always 0.

    An array's key is the path of storage keys that leads to it, such as "gate.score.weights".
    The keys and the order of `values` never change, because a core's image depends on them.
    """

    model: FixedPointModel  # with its loadable arrays padded to their size in the core
    indices: dict[str, Ints]  # by key: the index of each entry in `values`, in the array's shape
    values: Ints
    low: Ints  # the minimum that the core can hold for each entry
    high: Ints

    @classmethod
    def from_model(cls, model: FixedPointModel) -> Self:
        """Collect the loadable parameters of `model`."""
        model = replace(cast(Any, model), head=model.head.pad_loadable_arrays())
        indices, blocks, entry_count = {}, [np.zeros((3, 1), np.int64)], 1
        for key, array, (low, high) in _list_loadable_arrays(model):
            indices[key] = entry_count + np.arange(array.size).reshape(array.shape)
            blocks.append(np.array(np.broadcast_arrays(array, low, high), np.int64).reshape(3, -1))
            entry_count += array.size
        return cls(model, indices, *np.hstack(blocks))

    def get_indices(self, key: str) -> Ints:
        """Return the indices into `values` of an array. Raises `KeyError` for an unknown `key`."""
        return self.indices[key]

    def extract_values(self, model: FixedPointModel) -> Ints:
        """Return the `values` of another model, for loading into this model's core.

        Raises:
            InputError: If `model` differs in anything that is built into the core, or has a
                parameter outside the range that the core can hold.
        """
        other = LoadableParameters.from_model(model)
        different_key = next(self._find_differences(self.model, other.model, ""), None)
        if different_key is not None:
            raise InputError(
                f"the model does not match the core, in its {different_key or 'kind'}: make it "
                "with `fractile refit`, or generate a new core"
            )
        overflows = (other.values < self.low) | (other.values > self.high)
        for key, indices in self.indices.items():
            if overflows[indices].any():
                raise InputError(f"the core has too few bits for the new {key}: generate a new one")
        return other.values

    def _find_differences(self, own: Any, other: Any, key: str) -> Iterator[str]:
        """Yield the key of each part that differs, ignoring the values of loadable arrays."""
        if type(own) is not type(other):
            yield key
        elif type(own) in STORAGE_KEYS:
            for name, field_key in STORAGE_KEYS[type(own)].field_keys.items():
                if field_key not in _SOFTWARE_ONLY_KEYS:
                    child_key = f"{key}.{field_key}" if key else field_key
                    own_part, other_part = getattr(own, name), getattr(other, name)
                    yield from self._find_differences(own_part, other_part, child_key)
        elif isinstance(own, tuple) and len(own) == len(other):
            for own_part, other_part in zip(own, other, strict=True):
                yield from self._find_differences(own_part, other_part, key)
        elif key in self.indices:
            if own.shape != other.shape:
                yield key
        elif not np.array_equal(own, other):
            yield key


def _list_loadable_arrays(model: FixedPointModel) -> list[LoadableArray]:
    stages = {"gate": model.gate.list_loadable_arrays(), "head": model.head.list_loadable_arrays()}
    return [
        array._replace(key=f"{stage}.{array.key}")
        for stage, arrays in stages.items()
        for array in arrays
    ]
