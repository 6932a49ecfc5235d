"""The product of a constant matrix and a vector, on adders that the matrix's rows share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from .arithmetic import add, shift_left, subtract
from .multiply import compute_signed_digits
from .schedule import Node, Operand


class _Term(NamedTuple):
    """``sign · operands[source] · 2**shift``. `depth` counts the adders in series behind it."""

    source: int
    shift: int
    sign: int
    depth: int = 0


type _Pair = tuple[_Term, _Term]


def multiply_by_matrix(rows: Sequence[Sequence[int]], inputs: Sequence[Operand]) -> list[Operand]:
    """Return ``rows · inputs``, each row with the least depth of adders that its digits allow."""
    shared_pairs, row_terms = _extract_shared_pairs(tuple(map(tuple, rows)), len(inputs))
    operands = list(inputs)

    def build_sum(terms: Sequence[_Term]) -> Operand:
        return sum_signed_terms([(t.sign, shift_left(operands[t.source], t.shift)) for t in terms])

    for pair in shared_pairs:
        operands.append(build_sum(pair))
    return [build_sum(sorted(terms, key=lambda term: term.shift)) for terms in row_terms]


def sum_signed_terms(terms: Sequence[tuple[int, Operand]]) -> Operand:
    """Return the sum of sign · operand over the (sign, operand) pairs, earliest operands first."""

    def get_arrival_time(term: tuple[int, Operand]) -> tuple[int, float]:
        return (term[1].cycle, term[1].delay_ns) if isinstance(term[1], Node) else (-1, 0.0)

    pending = list(terms) or [(1, 0)]
    while len(pending) > 1:
        pending.sort(key=get_arrival_time)
        (sign, first), (second_sign, second) = sorted(pending[:2], key=lambda term: -term[0])
        pending = [*pending[2:], (sign, (add if sign == second_sign else subtract)(first, second))]
    sign, total = pending[0]
    return total if sign > 0 else subtract(0, total)


@lru_cache(maxsize=16)  # the planner builds the same matrix for each plan
def _extract_shared_pairs(
    rows: tuple[tuple[int, ...], ...], input_count: int
) -> tuple[list[_Pair], list[list[_Term]]]:
    """Replace the most frequent pair of terms by a new operand, while any pair is in two rows.

    Returns the pairs, whose indices follow those of the inputs, and the remaining terms by row.
    """
    row_terms = [
        [
            _Term(index, abs(digit).bit_length() - 1, 1 if digit > 0 else -1)
            for index, weight in enumerate(row)
            for digit in compute_signed_digits(weight)
        ]
        for row in rows
    ]
    row_pairs = [dict(_list_pairs(terms)) for terms in row_terms]
    shared_pairs: list[_Pair] = []
    while counts := Counter(pair for pairs in row_pairs for pair in pairs):
        ((pair, count),) = counts.most_common(1)
        if count < 2:
            break
        for row, terms in enumerate(row_terms):
            if pair in row_pairs[row]:
                first, second = row_pairs[row][pair]
                terms.remove(first)
                terms.remove(second)
                shift, sign = min(first.shift, second.shift), max(first.sign, second.sign)
                terms.append(_Term(input_count + len(shared_pairs), shift, sign, first.depth + 1))
                row_pairs[row] = dict(_list_pairs(terms))
        shared_pairs.append(pair)
    return shared_pairs, row_terms


def _list_pairs(terms: Sequence[_Term]) -> Iterator[tuple[_Pair, _Pair]]:
    """Yield each pair of equal depth: first without its common shift and sign, then as it is."""
    for first, second in combinations(sorted(terms), 2):
        if first.depth == second.depth:
            shift, sign = min(first.shift, second.shift), max(first.sign, second.sign)
            a, b = (_Term(t.source, t.shift - shift, t.sign * sign) for t in (first, second))
            yield (a, b), (first, second)
