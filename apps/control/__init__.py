"""Time-optimal control of a mass whose resistance is known only by its distribution."""

from .controller import Controller
from .plant import Move, thrust

__all__ = ["Controller", "Move", "thrust"]
