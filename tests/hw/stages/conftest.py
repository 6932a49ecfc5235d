"""Stages are simulated like the IR's operations."""

from ..ir.conftest import make_circuit, schedule  # noqa: F401 (fixtures)
