"""Renders the Jinja templates of the C, Verilog and Markdown files.

Text from the user, such as a column name, must pass through the filter `c_string` or `markdown`.
"""

import re
import textwrap
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from numpy.typing import ArrayLike

from ...model.formats import compute_bit_width

_LINE_WIDTH = 100
_UNSAFE_C_CHARACTERS = '"\\?*'  # "?" can start a trigraph, and "*" can end a comment
# Punctuation, the "://" of a link, and an underscore at either end of a word.
_MARKDOWN_SYNTAX_PATTERN = re.compile(r"[][\\`*<>&|~$@]|://|(?<![^\W_])_|_(?![^\W_])")


def render_template(file_name: str, /, **context: object) -> str:
    """Render templates/`file_name`.jinja. An undefined variable or attribute is an error."""
    return _get_environment().get_template(f"{file_name}.jinja").render(context)


def format_c_string(text: str) -> str:
    """Return `text` as a UTF-8 C string literal that is also safe inside a comment."""

    def escape_character(character: str) -> str:
        if character.isprintable() and character not in _UNSAFE_C_CHARACTERS:
            return character
        return "".join(f"\\{byte:03o}" for byte in character.encode(errors="surrogatepass"))

    return f'"{"".join(map(escape_character, text))}"'


def format_c_array(values: ArrayLike, name: str) -> str:
    """Return the definition of the flat constant array `name`, of the narrowest integer type."""
    integers = np.ravel(values).astype(np.int64).tolist()
    required_bits = compute_bit_width(min(integers), max(integers))
    type_bits = max(8, 1 << (required_bits - 1).bit_length())
    # A uint64_t would turn the signed 64-bit arithmetic around it into unsigned arithmetic.
    is_unsigned = min(integers) >= 0 and type_bits < 64
    c_type = f"{'uint' if is_unsigned else 'int'}{type_bits}_t"
    return f"static const {c_type} {name}[{len(integers)}] = {{\n{format_c_items(integers)}\n}};"


def format_c_items(items: Iterable[object]) -> str:
    """Return `items` as the indented, wrapped body of an initialiser list."""
    text = ", ".join(map(str, items))
    return textwrap.fill(text, _LINE_WIDTH, initial_indent="  ", subsequent_indent="  ")


def escape_markdown(text: str) -> str:
    """Return Markdown that displays `text` literally, on one line, also inside a table."""

    def encode_entities(match: re.Match[str]) -> str:
        return "".join(f"&#{ord(character)};" for character in match[0])

    printable_text = "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )
    return _MARKDOWN_SYNTAX_PATTERN.sub(encode_entities, printable_text)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "c_string": format_c_string,
        "c_array": format_c_array,
        "c_items": format_c_items,
        "c_word": "0x{:08x}u".format,
        "double": lambda number: repr(float(number)),
        "markdown": escape_markdown,
    }
    environment.globals["zip"] = zip
    return environment
