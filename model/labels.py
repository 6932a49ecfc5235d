"""Equivalent spellings of a category or class label.

Files and libraries write one label in several ways: ``1`` and ``1.0``, ``True`` and ``true``, or
``é`` as one code point (NFC) and as two (NFD). A fit stores one spelling of each label, and a
fitted model accepts all of them.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from decimal import Decimal

# Leading zeros and unsigned exponents are left alone, since "007" and "1E5" are usually codes.
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+][0-9]{1,3})?")
# "1,0" and "1,25", but neither "1,000" nor "1,10", which may be an integer or a pair.
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,(00?|[0-9]?[1-9])")


def normalize_label(label: object) -> str:
    """Return a key that is equal for all spellings of `label`."""
    text = unicodedata.normalize("NFC", str(label)).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    number = text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
    if not _NUMBER.fullmatch(number):
        return text
    digits = format(Decimal(number), "f")
    if "." in digits:
        digits = digits.rstrip("0").removesuffix(".")
    return "0" if digits == "-0" else digits


def choose_spellings(labels: Iterable[str]) -> dict[str, str]:
    """Map each of `labels` to the shortest of its equivalent spellings among them."""
    spelling_by_key: dict[str, str] = {}
    return {
        label: spelling_by_key.setdefault(normalize_label(label), label)
        for label in sorted(set(labels), key=lambda label: (len(label), label))
    }


def match_labels(texts: Iterable[str], labels: Sequence[object]) -> dict[str, int]:
    """Map each of `texts` to the index of its label in `labels`, or to -1 if there is none.

    An exact match takes precedence, since a stored model may hold two spellings as two labels.
    """
    exact_indices = {str(label): index for index, label in enumerate(labels)}
    indices = {text: exact_indices.get(text, -1) for text in set(texts)}
    unmatched = [text for text, index in indices.items() if index < 0]
    if unmatched:
        index_by_key: dict[str, int] = {}
        for index, label in enumerate(labels):
            index_by_key.setdefault(normalize_label(label), index)
        indices |= {text: index_by_key.get(normalize_label(text), -1) for text in unmatched}
    return indices
