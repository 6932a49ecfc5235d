"""The chains of pipeline registers that synthesis moves into LUTs, where a family has SRLs."""

from collections import Counter
from collections.abc import Sequence

from ..device import Family
from .schedule import Node, divide_rounding_up

_MIN_CHAIN_LENGTH = 3  # Yosys and Vivado leave a shorter chain in flip-flops


def find_shift_register_luts(nodes: Sequence[Node], family: Family) -> dict[Node, int]:
    """Return the LUTs of each register that takes no flip-flop. A chain's last has them all."""
    if not family.shift_register_depth:
        return {}
    fanouts = Counter(source for node in nodes for source in node.inputs)
    chains: dict[Node, list[Node]] = {}  # by the last register
    for node in nodes:
        if node.is_register and len(node.inputs) == 1 and not node.luts:
            (source,) = node.inputs
            chains[node] = chains.pop(source, []) if fanouts[source] == 1 else []
            chains[node].append(node)
    luts: dict[Node, int] = {}
    for last, chain in chains.items():
        if len(chain) >= _MIN_CHAIN_LENGTH:
            luts_per_bit = divide_rounding_up(len(chain), family.shift_register_depth)
            luts |= dict.fromkeys(chain, 0)
            luts[last] = luts_per_bit * max(last.bits - last.zero_bit_count, 0)
    return luts
