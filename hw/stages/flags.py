"""The flags of an answer."""

from ...model.parameters import Flag
from ..ir.arithmetic import build_adder_tree
from ..ir.multiply import multiply
from ..ir.schedule import Operand

# For each flag, an operand that is 1 where the flag is raised.
type Flags = dict[Flag, Operand]


def pack_flags(flags: Flags) -> Operand:
    """Return the answer's flags field, with each flag in its own bit."""
    return build_adder_tree(multiply(is_raised, int(flag)) for flag, is_raised in flags.items())
