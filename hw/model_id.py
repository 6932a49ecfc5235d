"""The 32-bit ID of a model, which the IDENTITY register and the serial link report."""

from ..model import serialization
from ..model.fixed_base import FixedPointModel

MODEL_ID_BITS = 32


def compute_model_id(model: FixedPointModel) -> int:
    """Return the first four bytes of the model's digest, as a little-endian integer."""
    return int.from_bytes(serialization.compute_digest(model)[: MODEL_ID_BITS // 8], "little")
