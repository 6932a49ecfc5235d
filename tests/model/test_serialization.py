import json
import pickle
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from fractile.model import load, serialization
from fractile.model.storage_keys import stored_as
from fractile.utils.errors import InputError


@stored_as("Leaf")
@dataclass(frozen=True)
class Leaf:
    table: np.ndarray
    name: str
    scale: float


@stored_as("Root")
@dataclass(frozen=True)
class Root:
    leaves: tuple[Leaf, ...]
    count: int
    optional_leaf: Leaf | None = None


SMALL_TREE = Root((Leaf(np.arange(6).reshape(2, 3).T, "a", 0.1),), 3)


@pytest.fixture
def stored_path(tmp_path):
    serialization.save_dataclass(tmp_path / "stored", SMALL_TREE)
    return tmp_path / "stored"


def rewrite_archive(stored_path, modify):
    """Change the index or the members of a file, keeping it a valid archive."""
    with zipfile.ZipFile(stored_path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["fractile.json"])
    modify(index, members)
    with zipfile.ZipFile(stored_path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in {**members, "fractile.json": json.dumps(index)}.items():
            archive.writestr(name, data)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    arrays(st.sampled_from(["<f8", ">i8", "u1", "?"]), array_shapes(min_dims=0, min_side=0)),
    st.text(),
    st.floats(allow_nan=False),
    st.integers(),
)
def test_round_trip_keeps_every_value_and_byte(tmp_path_factory, table, name, scale, count):
    first, second = (tmp_path_factory.getbasetemp() / file for file in ("first", "second"))
    value = Root((Leaf(table, name, scale),), count)
    serialization.save_dataclass(first, value)
    loaded = serialization.load_dataclass(first, Root)
    (leaf,) = loaded.leaves
    np.testing.assert_array_equal(leaf.table, table)
    assert (leaf.table.shape, leaf.name, leaf.scale) == (table.shape, name, scale)
    assert (loaded.count, loaded.optional_leaf) == (count, None)
    serialization.save_dataclass(second, loaded)
    assert first.read_bytes() == second.read_bytes()
    assert (
        serialization.compute_digest(loaded)
        == serialization.compute_digest(value)
        != serialization.compute_digest(SMALL_TREE)
    )


def test_numpy_reads_the_arrays(stored_path):
    assert np.load(stored_path)["0"].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_every_truncation_is_refused(stored_path):
    original = stored_path.read_bytes()
    for length in range(len(original)):
        stored_path.write_bytes(original[:length])
        with pytest.raises(InputError, match=r"stored.* is truncated"):
            serialization.load_dataclass(stored_path, Root)


def test_bit_flip_is_refused_or_harmless(stored_path):
    original, refused_count = stored_path.read_bytes(), 0
    for offset in range(len(original)):
        stored_path.write_bytes(
            original[:offset] + bytes([original[offset] ^ 1 << offset % 8]) + original[offset + 1 :]
        )
        try:
            assert serialization.compute_digest(
                serialization.load_dataclass(stored_path, Root)
            ) == serialization.compute_digest(SMALL_TREE)
        except InputError:
            refused_count += 1
    assert refused_count > len(original) / 2  # the rest are the archive's dates and attributes


def test_foreign_files_are_refused(tmp_path, stored_path):
    np.savez(tmp_path / "arrays.npz", x=np.zeros(3))
    (tmp_path / "pickle").write_bytes(pickle.dumps([1]))
    for name in ("arrays.npz", "pickle"):
        with pytest.raises(InputError, match=f"{name}' is not a Fractile file"):
            load(tmp_path / name)
    with pytest.raises(InputError, match="holds a 'Root', not a float or fixed-point model"):
        load(stored_path)
    with pytest.raises(InputError, match="holds a 'Root', not a 'Leaf'"):
        serialization.load_dataclass(stored_path, Leaf)


@pytest.mark.parametrize(
    ("modify", "cause"),
    [
        (lambda index, _: index.update(version=serialization.FORMAT_VERSION + 1), "newer format"),
        (lambda index, _: index["value"]["fields"].update(count=4), "checksum"),
        (lambda _, members: members.update({"0.npy": bytes(2 << 20)}), "may take 1"),
        (lambda _, members: members.pop("0.npy"), "checksum"),
    ],
)
def test_changed_files_are_refused(stored_path, monkeypatch, modify, cause):
    monkeypatch.setattr(serialization, "MAX_FILE_BYTES", 1 << 20)
    rewrite_archive(stored_path, modify)
    with pytest.raises(InputError, match=cause):
        serialization.load_dataclass(stored_path, Root)


def test_save_rejects_model_above_size_limit(stored_path, monkeypatch):
    monkeypatch.setattr(serialization, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="may take 1"):
        serialization.save_dataclass(stored_path, Leaf(np.zeros(1 << 18), "", 0.0))
    assert serialization.load_dataclass(stored_path, Root).count == 3
