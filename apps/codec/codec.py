"""A trained codec: the parameters that the encoder and the decoder share."""

from dataclasses import dataclass

from ...model import serialization
from ...model.storage_keys import stored_as
from ...utils.atomic import PathLike
from ...utils.errors import InputError
from .adaptive.parameters import Coder
from .adaptive.stream import AdaptiveStream
from .paper.parameters import Prototypes
from .paper.stream import PaperStream
from .stream import Stream

SUPPORTED_BITS = (2, 3, 4, 5)


@stored_as("Codec", sample_rate="rate")
@dataclass(frozen=True, eq=False)
class Codec:
    """A codec of the adaptive scheme (`coders`) or of the paper's scheme (`prototypes`)."""

    sample_rate: int  # of the training recordings, in Hz
    coders: tuple[Coder, ...] = ()  # one for each of SUPPORTED_BITS
    prototypes: Prototypes | None = None

    @classmethod
    def load(cls, path: PathLike) -> Codec:
        """Read the codec at `path`. Raises `InputError` if it is missing, corrupt or no codec."""
        return serialization.load_dataclass(path, cls)

    def save(self, path: PathLike) -> None:
        """Write the codec to `path`, atomically."""
        serialization.save_dataclass(path, self)

    def stream(self, bits: int) -> Stream:
        """Return a new encoder and decoder for one channel, at `bits` bits per sample.

        Raises `InputError` if `bits` is not in `SUPPORTED_BITS`.
        """
        if self.prototypes is not None:
            return PaperStream(self.prototypes, _validate_bits(bits))
        return AdaptiveStream(self.get_coder(bits))

    def get_coder(self, bits: int) -> Coder:
        """Return the parameters of the adaptive scheme at `bits` bits per sample.

        Raises `InputError` if `bits` is not in `SUPPORTED_BITS`, or the scheme is the paper's.
        """
        if self.prototypes is not None:
            raise InputError(
                "the paper's scheme runs in software only: train a codec with --scheme adaptive"
            )
        return self.coders[SUPPORTED_BITS.index(_validate_bits(bits))]


def _validate_bits(bits: int) -> int:
    if bits not in SUPPORTED_BITS:
        raise InputError(
            f"expected {SUPPORTED_BITS[0]} to {SUPPORTED_BITS[-1]} bits per sample, got {bits!r}"
        )
    return int(bits)
