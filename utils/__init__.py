"""Errors, array types, logging, atomic writes, caches and subprocesses."""

from .cache import redirect_unwritable_caches

# Every other package imports this one, so this runs before any library opens its cache.
redirect_unwritable_caches()
