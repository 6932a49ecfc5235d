"""A table's location, and the options for reading it."""

import os
import re
import shutil
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp

from ...utils.atomic import PathLike
from ...utils.errors import InputError
from ..missing import check_missing_policy

STANDARD_INPUT = "-"


@dataclass(frozen=True)
class Source:
    """A table's path, and the options for reading it.

    Attributes:
        path: A file, a pipe, or "-" for standard input.
        delimiter: One ASCII character; a space is any run of whitespace. None detects it.
        decimal: "." or ",". None detects it.
        encoding: The name of a text file's codec.
        sheet: The name of a workbook's sheet. None selects the first.
        skip_rows: The number of leading lines to skip before the header is searched for.
        header: False if the table has no header. Its columns are then named 1, 2 and so on.
        na_values: Further cells that mark a missing value, such as "-200".
        missing: "drop" or "learn". None refuses a missing value.
    """

    path: PathLike
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    skip_rows: int = 0
    header: bool = True
    na_values: Sequence[str | float] = ()
    missing: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter and not re.fullmatch(r'(?!["\r\n])[\x01-\x7f]', self.delimiter):
            raise InputError(
                f"{self.delimiter!r} cannot separate cells: --delimiter takes one ASCII character"
            )
        if self.skip_rows < 0:
            raise InputError(f"skip_rows must be 0 or more, got {self.skip_rows}")
        if isinstance(self.na_values, str):
            raise InputError(f"na_values must be a list of markers, got {self.na_values!r}")
        object.__setattr__(self, "na_values", tuple(self.na_values))
        check_missing_policy(self.missing)

    def __str__(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else repr(str(self.path))

    def get_seekable_path(self) -> Path:
        """Return a regular file with the table's bytes. A pipe is copied on the first call."""
        if self.path != STANDARD_INPUT:
            if os.path.isfile(self.path):
                return Path(self.path).absolute()
            if not os.path.exists(self.path) or os.path.isdir(self.path):
                raise InputError(f"there is no file {self}")
        return self._spooled_path

    @cached_property
    def _spooled_path(self) -> Path:
        """The temporary copy of a pipe. It is removed with this object."""
        path = Path(mkdtemp(prefix="fractile-"), Path(self.path).name)
        weakref.finalize(self, shutil.rmtree, path.parent, ignore_errors=True)
        with path.open("wb") as copy:
            if self.path == STANDARD_INPUT:
                shutil.copyfileobj(sys.stdin.buffer, copy)
            else:
                with open(self.path, "rb") as pipe:
                    shutil.copyfileobj(pipe, copy)
        return path
