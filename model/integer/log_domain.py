"""The parts of the quantile head that add base-2 logarithms instead of multiplying."""

from dataclasses import dataclass

import numpy as np

from ...utils.arrays import Ints
from ..formats import compute_signed_range
from ..storage_keys import stored_as
from .interfaces import GateOutput, LoadableArray
from .level_table import LevelTable
from .maps import Affine, Segments

_LOADABLE_OCTAVES = 3  # a reloaded width may be 2**3 times smaller or larger than any present one
_MAX_EXPONENT = 48  # keeps the offset of a faulty parameter within an int64


@stored_as("FixedVariableWidth")
@dataclass(frozen=True, eq=False)
class FixedVariableWidth:
    """A factor of ``2**(code / 2**fraction_bits)`` on each neuron's width.

    The code is ``log_factor(z)``, clamped to the addresses of `inverse_factors`.
    """

    log_factor: Affine
    fraction_bits: int
    inverse_factors: Ints  # by code; the first entry is a power of two, and represents 1

    @property
    def max_code(self) -> int:
        """The code of the largest factor."""
        return len(self.inverse_factors) - 1

    @property
    def factor_shift(self) -> int:
        """The number of fraction bits of `inverse_factors`."""
        return int(self.inverse_factors[0]).bit_length() - 1

    def compute_codes(self, gate_output: GateOutput) -> Ints:
        """Return the code of each selected neuron, shape (rows, keep)."""
        codes = self.log_factor.compute_selected(gate_output.z, gate_output.neurons)
        return np.clip(codes, 0, self.max_code)

    def adjust_inverse_scales(self, inverse_scales: Ints | int, codes: Ints) -> Ints:
        """Return `inverse_scales` divided by the factors of `codes`."""
        return np.asarray(inverse_scales * self.inverse_factors[codes] >> self.factor_shift)

    def list_loadable_arrays(self) -> list[LoadableArray]:
        """Return the arrays that a reloadable core can replace."""
        arrays = {"weights": self.log_factor.weights, "bias": self.log_factor.bias}
        return [
            LoadableArray(f"variable_width.log_factor.{key}", array, compute_signed_range(array))
            for key, array in arrays.items()
        ]


@stored_as("LogClosedForm")
@dataclass(frozen=True, eq=False)
class LogClosedForm:
    """The offset of a single selected neuron's quantile from its location: width · logit(level).

    ::

        x      = levels.magnitudes[level] + scale[neuron] + the log of a variable width's factor
        offset = floor(mantissas[x mod len(mantissas)] · 2**(x // len(mantissas) − shift))

    The offset's bits are inverted where the logit is negative.
    """

    levels: LevelTable  # its magnitudes are logarithms
    scale: Ints  # (neurons,): the logarithm of each width
    mantissas: Ints  # one octave of the exponential; the length is a power of two
    shift: int

    @property
    def fraction_bits(self) -> int:
        """The number of fraction bits of a logarithm."""
        return len(self.mantissas).bit_length() - 1

    @property
    def table_shape(self) -> tuple[int, ...]:
        """The shape of the table that a level addresses."""
        return self.levels.magnitudes.shape

    def exponentiate_offsets(self, logarithms: Ints, is_upper: Ints | int) -> Ints:
        """Return the offsets for values of x, and for the signs of their logits."""
        exponents = np.minimum((logarithms >> self.fraction_bits) - self.shift, _MAX_EXPONENT)
        magnitudes = np.ldexp(self.mantissas[logarithms % len(self.mantissas)], exponents)
        return np.asarray(magnitudes.astype(np.int64) ^ (is_upper - 1))

    def list_loadable_arrays(self) -> list[LoadableArray]:
        """Return the arrays that a reloadable core can replace."""
        margin = _LOADABLE_OCTAVES << self.fraction_bits
        scale_range = int(self.scale.min()) - margin, int(self.scale.max()) + margin
        return [
            *self.levels.list_loadable_arrays("log_closed_form.levels"),
            LoadableArray("log_closed_form.scale", self.scale, scale_range),
        ]


@stored_as("LogMixture")
@dataclass(frozen=True, eq=False)
class LogMixture:
    """Compares a mixture's CDF with a level, with no multiplication.

    Take a level p < 1/2, its logit −L, each neuron's sigmoid argument u, and v = u + L, all in
    octaves. Then Σ g · (sigmoid(u) − p) has the sign of the sum of the terms::

        sign(v) · 2**(log g + clamp(v, 0, L) − log(1 + 2**−|u|) + log(1 − 2**−|v|))

    For p ≥ 1/2, u and the result are inverted. The precision of a term is relative to its neuron's
    deviation from p, at every level. Each term is monotonic in L, and L = 0 gives the same terms
    from either side, so quantiles cannot cross.

    u, v, L and log g are in steps of the head's sigmoid table. The other logarithms, and so the
    exponent, have `log_shift` fewer fraction bits.
    """

    levels: LevelTable  # its magnitudes are L
    log_weight: Segments  # from g to log g, plus the exponent of a term that equals the maximum g
    log_shift: int
    # The negated last two logarithms. The last entry of each table is 0, and serves all beyond it.
    argument_decays: Ints  # at |u| >> log_shift + 1
    deviation_decays: Ints  # at |v| >> log_shift
    # The magnitude of a term at each exponent, from 0 up to the maximum sum of the negative terms.
    # None for two neurons, whose exponents are positive, and are compared as they are.
    terms: Ints | None
