"""Stores a tree of dataclasses as JSON and plain arrays in one .npz file, without pickle.

A file can name only its root class and the dataclasses that this class's annotations refer to. So
a new part of a model needs no entry here, and a field that is added with the default None keeps
earlier files readable. docs/formats.md describes the layout.
"""

import hashlib
import io
import json
import math
import os
import zipfile
from dataclasses import fields
from typing import Any, get_args, get_type_hints

import numpy as np
from numpy.lib import format as npy

from ..utils.atomic import PathLike, replace_file_atomically
from ..utils.errors import InputError
from .storage_keys import STORAGE_KEYS

FORMAT_VERSION = 1
MAX_FILE_BYTES = 256 << 20  # also after decompression; bounds the memory that a file can demand
_INDEX_NAME = "fractile.json"
_ZIP_PREFIXES = (b"PK", b"P", b"")  # including those of a truncated archive


def save_dataclass(path: PathLike, value: object) -> None:
    """Write the stored dataclass `value` to `path`. The same value always gives the same bytes.

    Raises `InputError`, and keeps any earlier file, if the result exceeds `MAX_FILE_BYTES`.
    """
    tree, arrays = _encode_tree(value)
    digest = _hash_tree(tree, arrays).hex()
    index = {"version": FORMAT_VERSION, "sha256": digest, "value": tree}
    with replace_file_atomically(path) as temporary_path:
        with zipfile.ZipFile(temporary_path, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_INDEX_NAME), json.dumps(index))
            for number, array in enumerate(arrays):
                with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w") as member:
                    npy.write_array(member, array, version=(1, 0), allow_pickle=False)
        _check_size(path, temporary_path.stat().st_size)


def load_dataclass[T](path: PathLike, *allowed_classes: type[T]) -> T:
    """Read a stored dataclass, which must be an instance of one of `allowed_classes`.

    Raises `InputError` if the file is missing, damaged, of another class or from a later release.
    """
    tree, arrays = _read_archive(path)
    class_by_key = {STORAGE_KEYS[cls].class_key: cls for cls in allowed_classes}
    if tree["class"] not in class_by_key:
        expected = repr(*class_by_key) if len(class_by_key) == 1 else "float or fixed-point model"
        raise InputError(f"{str(path)!r} holds a {tree['class']!r}, not a {expected}")
    try:
        return _decode_tree(tree, arrays, class_by_key[tree["class"]])
    except (LookupError, TypeError, AttributeError) as error:
        raise InputError(
            f"{str(path)!r} has a part that this release does not know ({error}): it may come "
            "from a newer Fractile"
        ) from error


def compute_digest(value: object) -> bytes:
    """Return the 32-byte SHA-256 digest that a file of the stored dataclass `value` carries."""
    return _hash_tree(*_encode_tree(value))


def _hash_tree(tree: Any, arrays: list[np.ndarray]) -> bytes:
    shapes = [(array.dtype.str, array.shape) for array in arrays]
    digest = hashlib.sha256(json.dumps([tree, shapes], sort_keys=True).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return digest.digest()


def _check_size(path: PathLike, byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise InputError(
            f"{str(path)!r} takes {byte_count >> 20} MiB, and a stored model may take "
            f"{MAX_FILE_BYTES >> 20}"
        )


def _find_stored_classes(root_class: type) -> dict[str, type]:
    """Return `root_class` and the stored classes that its annotations refer to, by storage key."""
    class_by_key: dict[str, type] = {}
    hints: list[Any] = [root_class]
    while hints:
        hint = hints.pop()
        hints += get_args(hint)
        if isinstance(hint, type) and hint in STORAGE_KEYS and hint not in class_by_key.values():
            key = STORAGE_KEYS[hint].class_key
            if key in class_by_key:
                raise TypeError(f"two stored classes have the storage key {key!r}")
            class_by_key[key] = hint
            hints += get_type_hints(hint).values()
    return class_by_key


def _encode_tree(value: object) -> tuple[Any, list[np.ndarray]]:
    """Return `value` as JSON values, and the arrays that those refer to by index."""
    stored_classes = _find_stored_classes(type(value)).values()
    arrays: list[np.ndarray] = []

    def encode_node(node: Any) -> Any:
        if type(node) in stored_classes:
            # An unset optional field is omitted, so that adding one changes no digest.
            class_key, field_keys = STORAGE_KEYS[type(node)]
            encoded_fields = {
                field_keys[field.name]: encode_node(getattr(node, field.name))
                for field in fields(node)
                if field.init and not (field.default is None and getattr(node, field.name) is None)
            }
            return {"class": class_key, "fields": encoded_fields}
        if isinstance(node, np.ndarray) and node.dtype.kind in "biuf":
            arrays.append(np.asarray(node, dtype=node.dtype.newbyteorder("<"), order="C"))
            return {"array": len(arrays) - 1}
        if isinstance(node, tuple | list):
            return [encode_node(item) for item in node]
        if isinstance(node, np.generic):
            return node.item()
        if node is None or isinstance(node, int | float | str):
            return node
        raise TypeError(f"cannot store a {type(node).__name__} in a {type(value).__name__}")

    return encode_node(value), arrays


def _decode_tree(tree: Any, arrays: list[np.ndarray], root_class: type) -> Any:
    class_by_key = _find_stored_classes(root_class)

    def decode_node(node: Any) -> Any:
        if isinstance(node, list):
            return tuple(map(decode_node, node))
        if not isinstance(node, dict):
            return node
        if "array" in node:
            return arrays[node["array"]]
        cls = class_by_key[node["class"]]
        name_by_key = {key: name for name, key in STORAGE_KEYS[cls].field_keys.items()}
        return cls(**{name_by_key[key]: decode_node(item) for key, item in node["fields"].items()})

    return decode_node(tree)


def _read_archive(path: PathLike) -> tuple[Any, list[np.ndarray]]:
    """Return a file's tree and arrays, after checking its size, version and checksum."""
    name = repr(str(path))
    if not os.path.isfile(path):
        raise InputError(f"there is no file {name}")
    _check_size(path, os.path.getsize(path))
    with open(path, "rb") as file:
        if file.read(2) not in _ZIP_PREFIXES:
            raise InputError(f"{name} is not a Fractile file")
        try:
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                _check_size(path, sum(member.file_size for member in members))
                if _INDEX_NAME not in archive.namelist():
                    raise InputError(f"{name} is not a Fractile file")
                index = json.loads(archive.read(_INDEX_NAME))
                if index["version"] > FORMAT_VERSION:
                    raise InputError(
                        f"{name} has the newer format {index['version']}, and this release reads "
                        f"up to {FORMAT_VERSION}: upgrade Fractile"
                    )
                arrays = [_parse_array(archive.read(f"{i}.npy")) for i in range(len(members) - 1)]
            tree = index["value"]
            if _hash_tree(tree, arrays).hex() != index["sha256"] or "class" not in tree:
                raise InputError(f"{name} is damaged: its checksum does not match")
        except InputError:
            raise
        except Exception as error:  # zipfile, zlib and json raise a dozen types for damaged data
            raise InputError(f"{name} is truncated or damaged") from error
    return tree, arrays


def _parse_array(data: bytes) -> np.ndarray:
    """Parse a .npy member. Unlike `np.load`, this allocates no more than `data` really holds."""
    stream = io.BytesIO(data)
    npy.read_magic(stream)
    shape, _, dtype = npy.read_array_header_1_0(stream)
    return np.frombuffer(data, dtype, math.prod(shape), stream.tell()).reshape(shape).copy()
