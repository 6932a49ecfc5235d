"""Shares a bound on the area between the novelty detector and the network."""

from typing import NamedTuple

import numpy as np

from ..parameters import Gate, NoveltyDetector
from .area import estimate_novelty_luts
from .data.dataset import Dataset
from .data.encoding import fit_scaling_gate
from .data.novelty import MAX_RELATIONS, fit_novelty

AREA_ESTIMATE_SEED = 0
MAX_NOVELTY_SHARE = 0.2  # of the bound; beyond it, the detector watches fewer relations


class AreaBudget(NamedTuple):
    network_luts: float  # infinite without a bound
    max_relations: int  # among inputs, that the novelty detector may watch

    def fit_novelty(
        self, gate: Gate, dataset: Dataset, rng: np.random.Generator
    ) -> NoveltyDetector | None:
        """Return the final detector. Under a bound, its seed is that of the area estimate."""
        if np.isfinite(self.network_luts):
            rng = np.random.default_rng(AREA_ESTIMATE_SEED)
        return fit_novelty(gate, dataset, rng, self.max_relations)


def split_area_budget(dataset: Dataset, max_luts: float | None, has_novelty: bool) -> AreaBudget:
    """Return what `max_luts` leaves for the network, by a trial fit of the detector."""
    if max_luts is None or not has_novelty:
        return AreaBudget(max_luts or np.inf, MAX_RELATIONS)
    scaler = fit_scaling_gate(dataset.columns, dataset.X)
    for max_relations in (MAX_RELATIONS, 2, 0):
        detector = fit_novelty(
            scaler, dataset, np.random.default_rng(AREA_ESTIMATE_SEED), max_relations
        )
        novelty_luts = estimate_novelty_luts(detector)
        if novelty_luts <= MAX_NOVELTY_SHARE * max_luts:
            break
    return AreaBudget(max_luts - novelty_luts, max_relations)
