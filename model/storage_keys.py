"""The names under which classes and fields appear in stored files.

The keys enter a model's digest, and so a core's identity and the codec ID of coded audio. They
never change, whereas the Python names may. The order of a class's fields is stored too.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import NamedTuple


class StorageKeys(NamedTuple):
    """The stored names of one dataclass."""

    class_key: str
    field_keys: dict[str, str]  # by Python name, in the order of the fields


STORAGE_KEYS: dict[type, StorageKeys] = {}


def stored_as[T: type](class_key: str, /, **field_keys: str) -> Callable[[T], T]:
    """Return a decorator that makes a dataclass storable under `class_key`.

    `field_keys` maps a field's Python name to its key, where the two differ.
    """

    def register_class(cls: T) -> T:
        names = [field.name for field in fields(cls) if field.init]
        if unknown := sorted(set(field_keys) - set(names)):
            raise TypeError(f"{cls.__name__} has no field {unknown[0]!r}")
        keys = {name: field_keys.get(name, name) for name in names}
        STORAGE_KEYS[cls] = StorageKeys(class_key, keys)
        return cls

    return register_class
