"""The table layer: projections, shared comparators, lookup tables and their sums."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest

from ...model.integer.table_layer import count_entry_bits
from ...model.parameters import TableLayer
from ..ir.adder_graph import multiply_by_matrix, sum_signed_terms
from ..ir.arithmetic import get_bounds, shift_left
from ..ir.bits import split_bits
from ..ir.compressor import sum_weighted_bits
from ..ir.schedule import Operand, Schedule
from .table_sums import Terms, open_entries, read_in_parallel, read_serially, read_with_shared_tree

# A serial lane has four full comparators, so it must replace at least this many tables.
_MIN_SERIAL_INTERVAL = 32
_MIN_RELOADABLE_SERIAL_INTERVAL = 8

type _TableReader = Callable[[Schedule, TableLayer, Sequence[Operand]], Terms]


def build_table_layer(
    schedule: Schedule, layer: TableLayer, codes: Sequence[Operand], offsets: Sequence[int] = ()
) -> list[Operand]:
    """Return the sums of `layer`, from the stages `project`, `compare`, `tables` and `sums`.

    The first sums are increased by `offsets`, at no cost.
    """
    with schedule.enter_stage("project"):
        features = [*codes, *multiply_by_matrix(layer.projections.tolist(), codes)]
    with schedule.enter_stage("sums"):
        linear_sums = [_build_linear_sum(layer, i, features) for i in range(layer.output_count)]

    def build_sums(read_tables: _TableReader) -> list[Operand]:
        with schedule.enter_stage("tables"):
            terms = read_tables(schedule, layer, features)
        with schedule.enter_stage("sums"):
            return _add_terms(schedule, layer, terms, linear_sums, offsets)

    readers = _list_table_readers(schedule, layer)
    return schedule.build_smallest(partial(build_sums, reader) for reader in readers)


def _list_table_readers(schedule: Schedule, layer: TableLayer) -> list[_TableReader]:
    interval, is_loadable = schedule.plan.interval, open_entries(schedule, layer)[0].is_loadable
    readers: list[_TableReader] = [read_in_parallel]
    if interval > 1 and not is_loadable:
        readers.append(read_with_shared_tree)
    if interval >= (_MIN_RELOADABLE_SERIAL_INTERVAL if is_loadable else _MIN_SERIAL_INTERVAL):
        readers.append(read_serially)
    return readers


def _add_terms(
    schedule: Schedule,
    layer: TableLayer,
    terms: Terms,
    linear_sums: Sequence[Operand],
    offsets: Sequence[int],
) -> list[Operand]:
    """Return the sum of each output's tables, linear terms and offset."""
    minima, maxima = layer.entries.min(axis=1), layer.entries.max(axis=1)
    if open_entries(schedule, layer)[0].is_loadable:
        minima, maxima = 0 * minima, (1 << count_entry_bits(layer)) - 1
    sums = []
    for output, (linear_sum, offset) in enumerate(zip_longest(linear_sums, offsets, fillvalue=0)):
        low, high = (
            bound + offset + int((extremes << layer.shifts)[layer.outputs == output].sum())
            for bound, extremes in zip(get_bounds(linear_sum), (minima, maxima), strict=True)
        )
        all_terms = [*terms[output], split_bits(linear_sum), split_bits(offset)]
        sums.append(sum_weighted_bits(schedule, all_terms, low, high))
    return sums


def _build_linear_sum(layer: TableLayer, output: int, features: Sequence[Operand]) -> Operand:
    terms = layer.linear_terms[layer.linear_terms[:, 0] == output].tolist()
    return sum_signed_terms(
        [(sign, shift_left(features[feature], shift)) for _, feature, sign, shift in terms]
    )
