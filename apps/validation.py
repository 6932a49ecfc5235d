"""Parameter checks that the applications share."""

from numbers import Integral

from ..utils.errors import InputError


def check_integer(name: str, value: int, minimum: int, maximum: int | None = None) -> None:
    """Raise `InputError` unless the parameter `name` is an integer in [`minimum`, `maximum`]."""
    if isinstance(value, Integral) and value >= minimum and (maximum is None or value <= maximum):
        return
    bounds = f"of at least {minimum}" if maximum is None else f"in [{minimum}, {maximum}]"
    raise InputError(f"{name} must be an integer {bounds}, got {value!r}")
