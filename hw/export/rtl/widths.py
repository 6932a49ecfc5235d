"""Makes every extension and truncation explicit.

Amaranth strips the extension from each operand, and leaves it to Verilog's implicit rules, about
which linters warn. Synthesis removes the explicit bits again.
"""

import re

from .module_text import ModuleText, Net

_OPERAND = r"\$signed\([^()]*\)|\{[^{}]*\}|[\w']+(?:\[[\d:]+\])?"
_OPERATION = re.compile(rf"(?:({_OPERAND}) )?([-+<>!]|[<>=!]=|<<|>>>?) ({_OPERAND})")
_PART = re.compile(r"(\d+)'([bdh])(\w+)|(\w+)(?:\[(\d+)(?::(\d+))?\])?")
_RADIX_BY_PREFIX = {"b": 2, "d": 10, "h": 16}
_SIGNED_PREFIX = "$signed("
_MAX_TRUTH_TABLE_ADDRESS_BITS = 12


def match_operand_widths(module: ModuleText) -> None:
    """Extend the operands of each sum, comparison and shift to the width of the operation.

    A product keeps its operands, from whose widths synthesis infers DSP blocks.
    """
    for name, expression in list(module.expressions.items()):
        if not (operation := _OPERATION.fullmatch(expression)):
            continue
        left, operator, right = operation.groups()
        result_width = width = module.nets[name].width
        if operator == "!":
            module.expressions[name] = f"{right} == {_count_bits(module, right)}'h0"
            continue
        if left is None:
            module.expressions[name] = f"{operator} {_extend_operand(module, right, width)}"
            continue
        if operator == ">>" and (lookup := _index_truth_table(module, left, right, result_width)):
            module.expressions[name] = lookup
            continue
        if operator in ("<<", ">>", ">>>"):
            width = max(width, _count_bits(module, left))
        else:
            if operator not in ("+", "-"):
                result_width = width = max(_count_bits(module, left), _count_bits(module, right))
            right = _extend_operand(module, right, width)
        expression = f"{_extend_operand(module, left, width)} {operator} {right}"
        if width > result_width:  # Verilog cannot select bits of an expression
            expression = f"{_add_net(module, width, expression)}[{result_width - 1}:0]"
        module.expressions[name] = expression


def _index_truth_table(module: ModuleText, table: str, address: str, word_bits: int) -> str | None:
    """Return ``table >> address`` as a selection from a new net, if it reads a word of a constant.

    The shift would leave all other bits of its result unread.
    """
    literal, address_bits = _PART.fullmatch(table), _count_bits(module, address)
    if not literal or not literal[1] or address_bits > _MAX_TRUTH_TABLE_ADDRESS_BITS:
        return None
    zero_suffix = re.search(r"(\d+)'h0+ }$", address)
    stride = 1 << int(zero_suffix[1]) if zero_suffix else 1
    table_bits = 1 << address_bits
    if word_bits > stride or int(literal[1]) > table_bits:
        return None
    name = _add_net(module, table_bits, _extend_operand(module, table, table_bits))
    return f"{name}[{address}]" if word_bits == 1 else f"{name}[{address} +: {word_bits}]"


def _add_net(module: ModuleText, width: int, expression: str) -> str:
    """Add an anonymous wire to `module`, and return its name."""
    name = f"_{len(module.nets)}_0_"
    module.nets[name], module.expressions[name] = Net(width), expression
    return name


def is_sum_within_width(module: ModuleText, expression: str, width: int) -> bool:
    """Return whether `expression` adds or subtracts two operands of at most `width` bits."""
    operation = _OPERATION.fullmatch(expression)
    if not operation or not operation[1] or operation[2] not in ("+", "-"):
        return False
    return max(_count_bits(module, operand) for operand in operation.group(1, 3)) <= width


def _split_parts(operand: str) -> list[re.Match[str]]:
    return list(_PART.finditer(operand.removeprefix(_SIGNED_PREFIX)))


def _count_bits(module: ModuleText, operand: str) -> int:
    bit_count = 0
    for part in _split_parts(operand):
        literal_width, _, _, name, top_bit, low_bit = part.groups()
        if top_bit:
            bit_count += int(top_bit) - int(low_bit or top_bit) + 1
        else:
            bit_count += int(literal_width or module.nets[name].width)
    return bit_count


def _extend_operand(module: ModuleText, operand: str, width: int) -> str:
    fill_count = width - _count_bits(module, operand)
    if fill_count <= 0:
        return operand
    is_signed, parts = operand.startswith(_SIGNED_PREFIX), _split_parts(operand)
    texts = [part[0] for part in parts]
    literal_width, prefix, digits, name, top_bit, _ = parts[0].groups()
    if literal_width:
        bit_count, value = int(literal_width), int(digits, _RADIX_BY_PREFIX[prefix])
        if is_signed and value >> bit_count - 1:
            value |= (1 << fill_count) - 1 << bit_count
        texts[0] = f"{bit_count + fill_count}'h{value:x}"
    elif is_signed:
        net_width = module.nets[name].width
        sign = f"{name}[{top_bit or net_width - 1}]" if net_width > 1 else name
        texts.insert(0, sign if fill_count == 1 else f"{{{fill_count}{{{sign}}}}}")
    else:
        texts.insert(0, f"{fill_count}'h0")
    bits = texts[0] if len(texts) == 1 else f"{{ {', '.join(texts)} }}"
    return f"$signed({bits})" if is_signed else bits
