"""Removes the anonymous nets that Yosys writes for each operator, such as ``_1837_``."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from .module_text import IDENTIFIER, ModuleText
from .widths import is_sum_within_width, match_operand_widths

_ANONYMOUS_NET = re.compile(r"\b(_\d+_(?:0_)?)\b(\[?)")
_SELECTION = re.compile(r"\b(_\d+_)\[(\d+)(?::(\d+))?\]")
_ALIAS = re.compile(r"[\w']+(\[[\d:]+\])?")
# The operators whose result depends on the width or the sign of the enclosing expression.
_CONTEXT_DEPENDENT = re.compile(r"[-+*/%]|<<|>>")
# The operators that extend their operands implicitly, and so would widen an inlined one.
_WIDENING = re.compile(r"[*/%]")
_MAX_INLINED_LENGTH = 70  # characters; a longer expression is easier to read under its own name
_BLOCK_TARGET = re.compile(r"(\w+)\[|^  \w+ (\w+) \($", re.MULTILINE)  # a memory or an instance


def simplify_nets(module: ModuleText) -> None:
    """Give every net a name and every operand an explicit width. The logic does not change."""
    _prefer_named_aliases(module)
    _remove_unread_nets(module)
    _narrow_adders(module)
    match_operand_widths(module)
    _inline_anonymous_nets(module)
    _name_anonymous_nets(module)


def _prefer_named_aliases(module: ModuleText) -> None:
    """Read a named net wherever it has the low bits of an anonymous one.

    That is the case for most signals, since Amaranth's operators are wider than the range needs.
    """
    aliases: dict[str, str] = {}
    for name, expression in module.expressions.items():
        selection = _SELECTION.fullmatch(expression)
        is_named_wire = not _ANONYMOUS_NET.match(name) and name not in module.clocks
        is_unsigned = not module.nets[name].is_signed
        if selection and _starts_at_bit_zero(selection) and is_named_wire and is_unsigned:
            aliases.setdefault(selection[1], name)

    def replace_selection(selection: re.Match[str]) -> str:
        source, top_bit, low_bit = selection[1], int(selection[2]), selection[3] or selection[2]
        if source not in aliases or top_bit >= (width := module.nets[aliases[source]].width):
            return selection[0]
        if top_bit - int(low_bit) + 1 == width:
            return aliases[source]
        return selection[0].replace(source, aliases[source])

    def rewrite(text: str) -> str:
        return _SELECTION.sub(replace_selection, text)

    for name in module.expressions.keys() - aliases.values():
        module.expressions[name] = rewrite(module.expressions[name])
    _rewrite_blocks(module, rewrite)


def _narrow_adders(module: ModuleText) -> None:
    """Assign a sum straight to the one net that reads it, if that drops only carry bits."""
    read_counts = _count_reads(module)
    for name, expression in module.expressions.items():
        selection = _SELECTION.fullmatch(expression)
        if not selection or read_counts[selection[1]] > 1 or selection[1] in module.clocks:
            continue
        source_expression, width = module.expressions.get(selection[1], ""), module.nets[name].width
        if _starts_at_bit_zero(selection) and is_sum_within_width(module, source_expression, width):
            module.expressions[name] = source_expression
    _remove_unread_nets(module)


def _starts_at_bit_zero(selection: re.Match[str]) -> bool:
    return int(selection[3] or selection[2]) == 0


def _remove_unread_nets(module: ModuleText) -> None:
    """Remove the nets without attributes on which no port, memory or instance depends."""
    pending = [*module.ports, *module.clocks.values()]
    pending += (name for name, net in module.nets.items() if net.attributes)
    pending += (name for block in _list_logic_blocks(module) for name in IDENTIFIER.findall(block))
    live_names = set()
    while pending:
        if (name := pending.pop()) not in live_names:
            live_names.add(name)
            pending += IDENTIFIER.findall(module.expressions.get(name, ""))
    for name in module.nets.keys() - live_names:
        _remove_net(module, name)


def _inline_anonymous_nets(module: ModuleText) -> None:
    """Replace anonymous aliases, and short expressions that are read once, by their values.

    Every operand must have the width of its operation already: see `match_operand_widths`.
    """
    read_counts = _count_reads(module)
    signed_names = {name for name, net in module.nets.items() if net.is_signed}
    expanded: dict[str, str] = {}

    def expand_net(name: str) -> str:
        if name not in expanded:
            expression = module.expressions[name]
            expanded[name] = expand_text(expression, not _WIDENING.search(expression))
        return expanded[name]

    def expand_text(text: str, accepts_operators: bool = False) -> str:
        def replace_net(reference: re.Match[str]) -> str:
            name, bracket = reference.groups()
            if name not in module.expressions or name in module.clocks:
                return reference[0]
            value = expand_net(name)
            if signed_names.intersection(IDENTIFIER.findall(value)):
                return reference[0]
            if bracket:
                is_vector = value in module.nets and module.nets[value].width > 1
                return value + bracket if is_vector else reference[0]
            if _ALIAS.fullmatch(value):
                return value
            if not accepts_operators or read_counts[name] > 1:
                return name
            if text == name:
                return value
            if len(value) > _MAX_INLINED_LENGTH or _CONTEXT_DEPENDENT.search(value):
                return name
            return f"({value})"

        return _ANONYMOUS_NET.sub(replace_net, text)

    module.expressions = {name: expand_net(name) for name in module.expressions}
    _rewrite_blocks(module, expand_text)
    _remove_unread_nets(module)


def _name_anonymous_nets(module: ModuleText) -> None:
    """Name each anonymous net after the first named one that it feeds, as in ``exp_q_3_t0``."""
    readers = [item for item in module.expressions.items() if not _ANONYMOUS_NET.match(item[0])]
    for block in _list_logic_blocks(module):
        target = _BLOCK_TARGET.search(block)
        stem = (target[1] or target[2]) if target else "net"
        readers.append(("net" if _ANONYMOUS_NET.match(stem) else stem, block))
    new_names: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for stem, text in readers:
        pending = [text]
        while pending:
            for name, _ in _ANONYMOUS_NET.findall(pending.pop()):
                while name not in new_names:
                    if (new_name := f"{stem}_t{counts[stem]}") not in module.nets:
                        new_names[name] = new_name
                        pending.append(module.expressions.get(name, ""))
                    counts[stem] += 1

    def rename(text: str) -> str:
        return _ANONYMOUS_NET.sub(lambda net: new_names.get(net[1], net[1]) + net[2], text)

    module.nets = {rename(name): net for name, net in module.nets.items()}
    module.expressions = {rename(name): rename(text) for name, text in module.expressions.items()}
    module.clocks = {rename(name): rename(clock) for name, clock in module.clocks.items()}
    _rewrite_blocks(module, rename)


def _count_reads(module: ModuleText) -> Counter[str]:
    texts = [*module.expressions.values(), *_list_logic_blocks(module)]
    return Counter(name for text in texts for name, _ in _ANONYMOUS_NET.findall(text))


def _is_memory_contents(block: str) -> bool:
    """Return whether `block` initializes a memory. Such a block is long, and reads no net."""
    return block.startswith("  initial begin")


def _list_logic_blocks(module: ModuleText) -> Iterator[str]:
    return (block for block in module.blocks if not _is_memory_contents(block))


def _rewrite_blocks(module: ModuleText, rewrite: Callable[[str], str]) -> None:
    module.blocks = [
        block if _is_memory_contents(block) else rewrite(block) for block in module.blocks
    ]


def _remove_net(module: ModuleText, name: str) -> None:
    del module.nets[name]
    module.expressions.pop(name, None)
    module.clocks.pop(name, None)
