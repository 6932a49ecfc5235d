"""One training run: a network's initialisation, its schedule, and its export as `Parameters`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....utils.arrays import Bools, Floats, Ints, run_in_chunks
from ...floating.quantile_model import compute_mixture
from ...parameters import Curve, Gate, Parameters, QuantileHead
from ..data.encoding import Encoding, Singles, compute_whitening
from ..data.sampling import sample_indices
from .gradient import BatchBuffers, NetworkWeights, compute_knot_values
from .optimizer import AdamState, EncodedRows, run_adam_steps
from .target import fit_normal_score_warp
from .target_range import MIN_MODE_ROWS

STAGE_COUNT = 32  # the schedule is constant within a stage
WARM_UP_SHARE = 0.05  # of the schedule, over which the learning rate rises
DECAY_SHARE = 0.7  # of the schedule, over which it falls to 0
REINITIALIZATION_PERIOD = (0.1, 0.6)  # of the schedule; a later split would not converge
LIKELIHOOD_WEIGHT = 0.1  # beside the CRPS, which is scaled to about 1
INITIAL_INVERSE_TEMPERATURE = 2.0
DEAD_NEURON_LOAD = 0.2  # a neuron with less than this share of the mean load is reinitialised
SPLIT_NOISE_STD = 0.4  # of the score weights that separate the two halves of a split neuron
MIN_LOG_WIDTH = -8
WHITENING_RIDGE = 0.1
WARP_SAMPLE_ROWS = 20_000
MAX_SEEDING_ROWS = 100_000
INITIALIZATION_ROWS = 1024
TAIL_SEEDING_STAGE = 4  # the bulk is roughly fitted by then
MIN_TAIL_RESIDUAL = 8  # in median absolute residuals, or 5.4 normal standard deviations
LOSS_WEIGHT_RANGE = (0.05, 20)  # so that no few rows dominate the gradient


@dataclass(frozen=True)
class NetworkConfig:
    """A network's size and form, and the settings of its training."""

    neuron_count: int
    keep: int
    step_count: int
    weight_decay: float
    batch_size: int = 128
    use_input_curves: bool = False
    use_normal_scores: bool = False  # warp the target to its normal scores
    final_inverse_temperature: float = 20.0  # a teacher needs no sharp borders, and takes less
    seeds_tails: bool = False  # give rare extreme residuals a bank of their own


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows to train on, each with one or more draws of its transformed target u."""

    X: Floats  # (rows, columns)
    u: Floats  # (rows, draws, targets)
    weights: Floats  # (rows,)

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, index: slice | Ints | Bools) -> TrainingSet:
        return TrainingSet(self.X[index], self.u[index], self.weights[index])

    def append_rows(self, other: TrainingSet) -> TrainingSet:
        """Return these rows and then those of `other`, whose draws repeat to match these."""
        draws = other.u[:, np.arange(self.u.shape[1]) % other.u.shape[1]]
        X, u = np.vstack([self.X, other.X]), np.vstack([self.u, draws])
        return TrainingSet(X, u, np.append(self.weights, other.weights))


def train_network(
    config: NetworkConfig, encoding: Encoding, training_set: TrainingSet, seed: int
) -> Parameters:
    """Train one network, which predicts in the units of `training_set.u`."""
    rng, targets, unwarp = np.random.default_rng(seed), training_set.u, None
    if config.use_normal_scores:
        unwarp = fit_normal_score_warp(targets[:WARP_SAMPLE_ROWS, 0, 0])
        targets = unwarp.inverse(targets)
    positions = encoding.compute_positions(training_set.X)
    rows = EncodedRows(positions, targets.astype(np.float32), np.ones(len(targets), np.float32))
    trainer = Trainer(config, encoding, rows, rng)

    stage_step_count = max(-(-config.step_count // STAGE_COUNT), 1)
    stage_row_count = stage_step_count * config.batch_size
    first_split, last_split = REINITIALIZATION_PERIOD
    queue = np.empty(0, np.int64)
    for stage in range(STAGE_COUNT):
        if len(queue) < stage_row_count:
            queue = sample_indices(training_set.weights, max(stage_row_count, len(targets)), rng)
        indices, queue = np.split(queue, [stage_row_count])
        trainer.run_stage(indices.reshape(stage_step_count, -1), (stage + 0.5) / STAGE_COUNT)
        if stage % 2 and first_split < stage / STAGE_COUNT < last_split:
            trainer.reinitialize_dead_neurons(rng)
        if config.seeds_tails and stage == TAIL_SEEDING_STAGE:
            trainer.seed_tail_banks(training_set[:MAX_SEEDING_ROWS])
        if unwarp and stage == STAGE_COUNT // 4:
            rows.loss_weights[:] = _compute_warp_slopes(*trainer.export(), unwarp, training_set.X)
    gate, head = trainer.export()
    return Parameters(gate, replace(head, unwarp=unwarp), ("u",) * targets.shape[2])


def _compute_warp_slopes(gate: Gate, head: QuantileHead, unwarp: Curve, X: Floats) -> Floats:
    """Return the relative factor by which `unwarp` scales each row's error, and so its loss."""
    slopes = np.empty(len(X))

    def process_chunk(rows: slice) -> None:
        weights, location, width = compute_mixture(gate, head, gate.scale_inputs(X[rows]))
        secants = (unwarp(location + 2 * width) - unwarp(location - 2 * width)) / width
        slopes[rows] = (weights * secants[:, :, 0]).sum(axis=1)

    run_in_chunks(process_chunk, len(X))
    return np.clip(slopes / slopes.mean(), *LOSS_WEIGHT_RANGE)


def _split_into_views(flat: Singles, template: NetworkWeights) -> NetworkWeights:
    """Return views of `flat` with the shapes of the arrays of `template`."""
    parts = np.split(flat, np.cumsum([array.size for array in template])[:-1])
    pairs = zip(parts, template, strict=True)
    return NetworkWeights(*(part.reshape(array.shape) for part, array in pairs))


class Trainer:
    """A network's weights and the state of their optimiser."""

    def __init__(
        self, config: NetworkConfig, encoding: Encoding, rows: EncodedRows, rng: np.random.Generator
    ) -> None:
        self.config, self.encoding, self.rows = config, encoding, rows
        self.mean_activations = encoding.mean_activations.astype(np.float32)
        initial, self.centres = self._initialize_weights(rng)
        values = np.concatenate([array.ravel() for array in initial]).astype(np.float32)
        self.adam = AdamState(values, *np.zeros((6, len(values)), np.float32))
        self.adam.second_moments[:] = 1
        self.weights = _split_into_views(values, initial)
        self.gradients = _split_into_views(self.adam.updates, initial)
        # A wider neuron of little weight would cost no loss, but many bits in hardware.
        self.max_log_width = np.log(max(float(np.ptp(rows.y)) / 8, 0.2))
        self.loss_scale = 2 * float(np.exp(initial.log_widths).mean())
        self.buffers = BatchBuffers.allocate(initial, config.keep, config.batch_size)
        self.bulk_bank_count = config.keep  # the later banks fit the tails
        self._set_learning_rates(initial)

    def _set_learning_rates(self, initial: NetworkWeights) -> None:
        """Set each weight's learning rate and decay. The values were tuned on generated tables."""
        neuron_count, weight_decay = self.config.neuron_count, self.config.weight_decay
        rates = _split_into_views(self.adam.learning_rates, initial)
        decays = _split_into_views(self.adam.weight_decays, initial)
        scores, locations = slice(neuron_count), slice(neuron_count, None)
        rates.log_rises[:], decays.log_rises[:] = 0.02 * (self.encoding.rises > 0), 0.01
        _split_into_views(self.adam.decay_targets, initial).log_rises[:] = initial.log_rises
        rates.mixer[1:, 1:], decays.mixer[:] = 0.006, 0.001 * weight_decay
        rates.terms[scores], decays.terms[scores, 1:] = 0.12, 0.002 * weight_decay
        rates.terms[locations], decays.terms[locations, 1:] = 0.02, 0.01 * weight_decay
        decays.terms[2 * neuron_count :: neuron_count + 1] = 0  # the slopes that all neurons share
        rates.log_widths[:] = 0.02

    def _initialize_weights(self, rng: np.random.Generator) -> tuple[NetworkWeights, Singles]:
        """Return broad Gaussian kernels at random rows, on the ridge line, and their centres."""
        neuron_count, rows = self.config.neuron_count, self.rows
        log_rises = np.log(np.maximum(self.encoding.rises, 1e-12)).astype(np.float32)
        mixer = np.eye(1 + len(log_rises))
        mixer[1:, 1:] = compute_whitening(self.encoding.covariance, WHITENING_RIDGE)
        sample = rng.choice(len(rows.y), INITIALIZATION_ROWS + neuron_count)
        knot_values = compute_knot_values(log_rises, self.mean_activations)
        v = [
            np.interp(positions, np.arange(len(values)), values)
            for positions, values in zip(rows.positions[sample].T, knot_values, strict=True)
        ]
        z, y = np.column_stack([np.ones(len(sample)), *v]) @ mixer, rows.y[sample, 0]
        line = np.linalg.solve(z.T @ z + 10 * np.eye(len(mixer)), z.T @ y)
        residuals = y - z @ line

        centres = 0.7 * z[:neuron_count]
        centres[:, 0] = 0
        scores = centres * 3 / max(z[:, 1:].var(axis=0).sum(), 1)
        scores[:, 0] = -0.5 * (scores * centres).sum(axis=1)
        locations = np.zeros((y.shape[1], neuron_count + 1, len(mixer)))
        locations[:, neuron_count] = line.T
        locations[:, :neuron_count, 0] = 0.3 * residuals[:neuron_count].T
        log_width = np.log(0.7 * np.abs(residuals).mean(axis=0) + 1e-3)
        log_widths = log_width.repeat(neuron_count).reshape(-1, neuron_count)
        # In double precision until the caller concatenates them.
        arrays: list[Any] = [log_rises, mixer, np.vstack([scores, *locations]), log_widths]
        return NetworkWeights(*arrays), centres.astype(np.float32)

    def run_stage(self, batches: Ints, progress: float) -> None:
        """Take a step for each row of indices in `batches`, at this `progress` from 0 to 1."""
        learning_rate_factor = min(progress / WARM_UP_SHARE, (1 - progress) / DECAY_SHARE, 1)
        growth = self.config.final_inverse_temperature / INITIAL_INVERSE_TEMPERATURE
        inverse_temperature = INITIAL_INVERSE_TEMPERATURE * growth**progress**2
        mean_crps = run_adam_steps(
            self.adam,
            self.weights,
            self.gradients,
            self.mean_activations,
            self.centres,
            self.buffers,
            self.rows,
            batches,
            np.float32(learning_rate_factor),
            np.float32(inverse_temperature),
            np.float32(self.loss_scale),
            np.float32(LIKELIHOOD_WEIGHT),
        )
        self.loss_scale = max(mean_crps, 1e-4)
        log_widths = self.weights.log_widths
        np.clip(log_widths, MIN_LOG_WIDTH, self.max_log_width, out=log_widths)

    def reinitialize_dead_neurons(self, rng: np.random.Generator) -> None:
        """Replace each neuron that carries almost no loss with half of one that carries most."""
        terms, log_widths = self.weights.terms, self.weights.log_widths
        neuron_count = self.config.neuron_count
        loads = self.centres[:, 0] * np.exp(log_widths.mean(axis=0))
        self.centres[:, 0] = 0
        by_load = np.argsort(loads)
        by_load = by_load[by_load % self.config.keep < self.bulk_bank_count]
        dead = by_load[loads[by_load] < DEAD_NEURON_LOAD * loads[np.sort(by_load)].mean()]
        block_starts = np.array([0, *range(neuron_count, len(terms), neuron_count + 1)])
        for child, parent in zip(dead[: max(neuron_count // 8, 1)], by_load[::-1], strict=False):
            terms[block_starts + child] = terms[block_starts + parent]
            log_widths[:, child] = log_widths[:, parent]
            self.centres[child] = self.centres[parent]
            hyperplane = rng.normal(0, SPLIT_NOISE_STD, len(terms[child]))
            hyperplane[0] = -hyperplane[1:] @ self.centres[parent, 1:]
            terms[child] += hyperplane
            terms[parent] -= hyperplane
            if (child - parent) % self.config.keep:  # in two banks, they share the old weight
                terms[[child, parent], 0] -= np.log(2)

    def seed_tail_banks(self, rows: TrainingSet) -> None:
        """Move the last bank to the extreme residuals of `rows`, for each side that has some.

        Gradient descent seldom moves a neuron to a rare mode, since the bulk pulls it back.
        """
        gate, head = self.export()
        shares, locations, _ = compute_mixture(gate, head, gate.scale_inputs(rows.X))
        modes = np.take_along_axis(locations[:, :, 0], shares.argmax(axis=1)[:, None], axis=1)
        residuals = rows.u[:, 0, 0] - modes[:, 0]
        threshold = MIN_TAIL_RESIDUAL * np.median(np.abs(residuals))
        terms, log_widths = self.weights.terms, self.weights.log_widths
        neuron_count, keep = self.config.neuron_count, self.config.keep
        for is_extreme in (residuals > threshold, residuals < -threshold):
            if is_extreme.sum() < MIN_MODE_ROWS or self.bulk_bank_count == 1:
                continue
            self.bulk_bank_count -= 1
            seeded = np.arange(self.bulk_bank_count, neuron_count, keep)
            parents = (
                seeded - self.bulk_bank_count + shares[:, : self.bulk_bank_count].sum(0).argmax()
            )
            offset = np.median(residuals[is_extreme])
            terms[seeded] = terms[parents]
            terms[seeded, 0] += np.log(np.average(is_extreme, weights=rows.weights))
            terms[neuron_count + seeded] = terms[neuron_count + parents]
            terms[neuron_count + seeded, 0] += offset
            log_widths[0, seeded] = np.log(
                np.abs(residuals[is_extreme] - offset).mean() + threshold / 8
            )
            self.centres[seeded] = self.centres[parents]

    def export(self) -> tuple[Gate, QuantileHead]:
        """Return the current network. The mixer is folded into the weights, and costs no area."""
        _, mixer, terms, log_widths = (array.astype(np.float64) for array in self.weights)
        target_count, neuron_count = log_widths.shape
        knot_values = compute_knot_values(self.weights.log_rises, self.mean_activations)
        scores, locations = np.split(terms @ mixer, [neuron_count])
        scores -= (scores.max(axis=0) + scores.min(axis=0)) / 2  # only differences matter
        locations = locations.reshape(target_count, neuron_count + 1, -1)
        lines = (locations[:, :neuron_count] + locations[:, neuron_count:]).transpose(1, 0, 2)
        bias, weights = scores[:, 0].copy(), scores[:, 1:].copy()
        scaling = self.encoding.build_scaling(knot_values.astype(np.float64))
        gate = Gate(*scaling, bias, weights, np.zeros_like(weights), self.config.keep)
        widths = np.exp(log_widths.T).copy()
        return gate, QuantileHead(lines[..., 0].copy(), lines[..., 1:].copy(), widths)
