"""The stored parameters of the paper's scheme."""

from dataclasses import dataclass

from ....model.fixed import FixedModel
from ....model.storage_keys import stored_as
from ....utils.arrays import Ints


@stored_as("Prototypes", learning_rate="rate")
@dataclass(frozen=True, eq=False)
class Prototypes:
    """A network with one neuron at each of `points`, and the coefficients of its LVQ update.

    `points`, `gains` and `learning_rate` have `kernel.FRACTION_BITS` fraction bits.
    """

    network: FixedModel
    points: Ints  # (neurons, context + 1): past samples, newest first, then the current sample
    gains: Ints  # (context + 1,): the change of a score weight or location per unit of movement
    learning_rate: int  # the fraction of the distance to a sample that a prototype moves
