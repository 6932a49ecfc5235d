"""Validates a classifier's size parameters, and lists the neuron layouts to search."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np

from ....utils.arrays import Ints
from ....utils.errors import InputError
from .cost import NeuronLayout

MAX_NEURONS = 4096
_MIN_ROWS_PER_NEURON = 4  # larger networks are not worth searching
# The largest automatic size is 8 neurons per class, within these bounds.
_SEARCH_NEURONS_PER_CLASS = 8
_SEARCH_NEURON_BOUNDS = (64, 256)
_MAX_DOUBLINGS = 6


def list_layouts(
    class_count: int,
    n_subclasses: int | Sequence[int] | None,
    n_neurons: int | None,
    keep: int | None,
    row_count: int,
) -> list[NeuronLayout]:
    """Return the layout that the parameters specify or, if they leave it open, doubling sizes.

    Raises `InputError` if the parameters are out of range or contradict each other.
    """
    if n_subclasses is not None and n_neurons is not None:
        raise InputError("give either n_subclasses or n_neurons, not both")
    if keep is not None:
        check_count("keep", keep)
    if n_neurons is not None:
        sizes = [_distribute_neurons(n_neurons, class_count)]
    elif n_subclasses is not None:
        sizes = [_read_subclass_counts(n_subclasses, class_count)]
    else:
        sizes = _list_search_sizes(class_count, keep or 1, row_count)
    if keep and keep > sizes[0].sum():
        raise InputError(f"cannot keep {keep} of {sizes[0].sum()} neurons")
    layouts = [NeuronLayout.from_counts(subclass_counts, keep) for subclass_counts in sizes]
    if not all(map(_has_one_class_per_bank, layouts)):
        raise InputError(
            f"cannot keep {keep} neurons: keep a multiple of the {class_count} classes, and give "
            "every class the same number of subclasses"
        )
    return layouts


def check_count(name: str, count: object) -> None:
    """Raise `InputError` unless the parameter `name` is an integer in [1, `MAX_NEURONS`]."""
    is_integer = isinstance(count, Integral) and not isinstance(count, bool)
    if not (is_integer and 1 <= int(count) <= MAX_NEURONS):  # type: ignore[call-overload]
        raise InputError(f"{name} must be an integer in [1, {MAX_NEURONS}], got {count!r}")


def _distribute_neurons(n_neurons: int, class_count: int) -> Ints:
    check_count("n_neurons", n_neurons)
    if n_neurons < class_count:
        raise InputError(
            f"{class_count} classes need at least {class_count} neurons, got n_neurons={n_neurons}"
        )
    return np.bincount(np.arange(n_neurons) % class_count)


def _read_subclass_counts(n_subclasses: int | Sequence[int], class_count: int) -> Ints:
    if isinstance(n_subclasses, Sequence | np.ndarray):
        counts = list(n_subclasses)
    else:
        counts = [n_subclasses] * class_count
    if len(counts) != class_count:
        raise InputError(f"n_subclasses has {len(counts)} counts, for {class_count} classes")
    for count in counts:
        check_count("n_subclasses", count)
    check_count("the sum of n_subclasses over all classes", sum(counts))
    return np.array(counts)


def _list_search_sizes(class_count: int, keep: int, row_count: int) -> list[Ints]:
    min_subclasses = -(-keep // class_count)
    low, high = _SEARCH_NEURON_BOUNDS
    max_neurons = max(low, min(_SEARCH_NEURONS_PER_CLASS * class_count, high))
    max_neurons = min(max_neurons, row_count // _MIN_ROWS_PER_NEURON)
    max_subclasses = max(max_neurons // class_count, min_subclasses)
    counts = min_subclasses << np.arange(_MAX_DOUBLINGS + 1)
    return [np.full(class_count, count) for count in counts if count <= max_subclasses]


def _has_one_class_per_bank(layout: NeuronLayout) -> bool:
    bank_classes = layout.neuron_class[: layout.keep]
    return np.array_equal(np.resize(bank_classes, layout.neuron_count), layout.neuron_class)
