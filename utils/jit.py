"""The Numba decorators. Compiled functions release the GIL and are cached on disk."""

from collections.abc import Callable
from typing import cast

import numba

from .cache import get_fallback_cache_directory

# Not "nnan" or "ninf": the loops compare with infinity.
_FASTMATH_FLAGS = {"contract", "reassoc", "arcp", "nsz"}


def jit_exact[F: Callable[..., object]](function: F) -> F:
    """Compile `function` with strict IEEE 754 semantics, for bit-exact and integer code."""
    return _compile(function)


def jit_inline[F: Callable[..., object]](function: F) -> F:
    """Compile `function` as `jit_exact` does, and inline it into its compiled callers."""
    return _compile(function, inline="always")


def jit_fastmath[F: Callable[..., object]](function: F) -> F:
    """Compile `function` for vectorization: sums may be reordered, and 1 / 0 raises no error."""
    return _compile(function, error_model="numpy", fastmath=_FASTMATH_FLAGS)


def _compile[F: Callable[..., object]](function: F, **options: object) -> F:
    def decorate(cache: bool) -> F:
        decorator = numba.njit(cache=cache, nogil=True, **options)  # type: ignore[call-overload]
        return cast(F, decorator(function))

    try:
        return decorate(cache=True)
    except RuntimeError:  # neither __pycache__ nor the user's cache directory is writable
        pass
    try:
        numba.config.CACHE_DIR = str(get_fallback_cache_directory() / "numba")  # type: ignore[attr-defined]
        return decorate(cache=True)
    except OSError, RuntimeError:
        return decorate(cache=False)
