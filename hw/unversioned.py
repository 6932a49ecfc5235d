"""Recovers the `CoreProperties` of an output directory whose plan.json has no version.

Such a plan.json holds only the name and the plan. The rest is recovered from the other files, on
first use, so that a missing or edited file affects only the commands that need it. The file names
and patterns here describe those directories, and do not follow later changes to the generator.
"""

import hashlib
import json
import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ..model.fixed_base import FixedPointModel
from ..utils.errors import CheckError, InputError
from ..utils.progress import log
from .plan import Plan
from .unversioned_layout import derive_image_layout
from .weight_image import ImageLayout, require_image_layout

_BENCH_TIMEOUT_PATTERN = re.compile(rb"localparam PATIENCE = (\d+);")
_BENCH_TIMEOUT_MARGIN_CYCLES = 100  # the timeout is latency + interval + this margin
_TABLE_ENTRY_PATTERN = re.compile(r"^ +(\w+_table_\d+)\[\d+\] = \d+'([hd])([0-9a-f]+);$", re.M)
_RADIX_BY_PREFIX = {"h": 16, "d": 10}


class UnversionedCore:
    """The `CoreProperties` of the core for `model` and `plan` in `output_directory`."""

    def __init__(self, output_directory: Path, model: FixedPointModel, plan: Plan) -> None:
        self._output_directory = output_directory
        self._model = model
        self._plan = plan

    @cached_property
    def latency(self) -> int:
        """The latency in report.json, or else the one that the timeout of bench.v implies."""
        with suppress(ValueError, TypeError, KeyError):
            return int(json.loads(self._read_file("report.json"))["latency_cycles"])
        if match := _BENCH_TIMEOUT_PATTERN.search(self._read_file("bench.v")):
            return int(match[1]) - self._plan.interval - _BENCH_TIMEOUT_MARGIN_CYCLES
        raise InputError(
            f"{self._output_directory} is from an earlier release, and has neither the report.json "
            "nor the bench.v that records its latency: restore one, or generate the core again"
        )

    @cached_property
    def tables(self) -> dict[str, list[int]]:
        """The ROM contents in core.v, which are a valid reference only if it is unmodified."""
        verilog = self._read_file("core.v")
        expected_digests = self._read_core_digests()
        if not expected_digests:
            log.warning(
                "%s is from an earlier release and has no .fractile.json, so the tables of core.v "
                "are checked only through queries",
                self._output_directory,
            )
            return {}
        if hashlib.sha256(verilog).hexdigest() not in expected_digests:
            raise CheckError(
                f"mismatch in core.v: its SHA-256 differs from the one that .fractile.json "
                f"records, so it was modified after {self._output_directory} was generated"
            )
        tables: dict[str, list[int]] = {}
        for name, prefix, digits in _TABLE_ENTRY_PATTERN.findall(
            verilog.decode().replace("\r", "")
        ):
            tables.setdefault(name, []).append(int(digits, _RADIX_BY_PREFIX[prefix]))
        return tables

    def build_image(self, model: FixedPointModel) -> list[int]:
        return require_image_layout(self._image_layout).build_image(model)

    @cached_property
    def _image_layout(self) -> ImageLayout | None:
        """The derived layout, checked against the signature and the words of weights.bin."""
        if not self._plan.reloadable:
            return None
        stored_image = self._read_file("weights.bin")
        if not stored_image:
            raise InputError(
                f"{self._output_directory} is from an earlier release, and lacks the weights.bin "
                "that confirms its weight layout: restore it, or generate the core again"
            )
        layout = derive_image_layout(self._model, self._plan)
        words = layout.build_image(self._model)
        if b"".join(word.to_bytes(4, "little") for word in words) != stored_image:
            raise InputError(
                f"cannot recover the weight layout of {self._output_directory}, which is from an "
                "earlier release: model.npz and plan.json do not reproduce weights.bin. Restore "
                "these files, or generate the core again"
            )
        return layout

    def _read_core_digests(self) -> set[str]:
        """Return the SHA-256 digests that the manifest lists for core.v."""
        try:
            entries = json.loads(self._read_file(".fractile.json"))
            return {digest for name, digest in entries if name == "core.v"}
        except ValueError, TypeError:
            return set()

    def _read_file(self, name: str) -> bytes:
        """Return the contents of a file, or no bytes if it is missing."""
        path = self._output_directory / name
        return path.read_bytes() if path.is_file() else b""
