"""Chooses how many LUTs of tables to train, by the held-out loss of one growing model."""

from collections.abc import Callable
from typing import Self

import numpy as np

from ..area import compute_area_penalty
from .booster import BoosterState, TableBooster

FIRST_TABLE_LUTS = 150
# A smaller model saves little of a core's area, and can be far worse where the target is largest.
MIN_SELECTED_LUTS = 290
GROWTH_FACTOR = np.sqrt(2)  # between the sizes that are validated
MAX_SIZES_WITHOUT_GAIN = 2
MAX_RETRIED_LUTS = 3000  # beyond this the loss is smooth in the size, and one miss ends the search
MIN_GAIN = 0.002  # of the score, so that noise does not keep a model growing
DEFAULT_MAX_TABLE_LUTS = 8000  # on a target without noise, more tables would always pay


class SizeSearch[Model]:
    """Grows a booster, and keeps the model of the best score.

    The score is the held-out loss. If `max_luts` is infinite, it is penalised for the area.
    """

    best_model: Model
    best_state: BoosterState

    def __init__(
        self,
        booster: TableBooster,
        export_model: Callable[[TableBooster], Model],
        compute_loss: Callable[[Model], float],
        fixed_luts: float,
        max_luts: float,
    ) -> None:
        """`fixed_luts` is the area of the core without its tables, and `max_luts` with them."""
        self.booster, self.export_model, self.compute_loss = booster, export_model, compute_loss
        self.fixed_luts, self.max_luts = fixed_luts, max_luts
        self.best_loss = self.best_score = np.inf
        self.best_luts = self.table_luts = 0.0
        self.sizes_without_gain = 0

    def advance(self, table_luts: float) -> Self:
        """Validate each size up to `table_luts`, unless the score stops improving before."""
        room = self.max_luts - self.fixed_luts
        limit = min(table_luts, room if np.isfinite(room) else DEFAULT_MAX_TABLE_LUTS)
        while self.table_luts < limit and self.sizes_without_gain < MAX_SIZES_WITHOUT_GAIN:
            self.table_luts = max(self.table_luts * GROWTH_FACTOR, FIRST_TABLE_LUTS)
            if self.table_luts * GROWTH_FACTOR**0.5 > limit:
                self.table_luts = limit
            self.booster.grow(self.table_luts)
            if self.table_luts < min(MIN_SELECTED_LUTS, limit):
                continue
            model = self.export_model(self.booster)
            loss = self.compute_loss(model)
            luts = min(self.fixed_luts + self.booster.luts, self.max_luts)
            score = loss * compute_area_penalty(luts, self.max_luts)
            self.sizes_without_gain += (
                1 if self.table_luts < MAX_RETRIED_LUTS else MAX_SIZES_WITHOUT_GAIN
            )
            if score < self.best_score * (1 - MIN_GAIN):
                self.best_model, self.best_luts = model, self.table_luts
                self.best_state = self.booster.save_state()
                self.best_loss, self.best_score, self.sizes_without_gain = loss, score, 0
        return self
