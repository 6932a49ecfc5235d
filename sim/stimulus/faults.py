"""Fault simulation on the integer model: which query exposes an error in which parameter?

The fault model has two faults for each nonzero parameter of each neuron: a flipped sign, and a
flipped least significant bit. The second is the smallest error that the parameter can have, so a
query that detects it is also sensitive to the arithmetic that the parameter feeds.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...model.fixed_base import FixedPointModel
from ...model.integer.interfaces import GateOutput, IntegerHead
from ...utils.arrays import Bools, Ints
from .activation import CHUNK_ELEMENTS, get_fixed_gate, rank_queries
from .heads import create_head_adapter

# Most faults are detected by the first few queries, so batches start small and then double.
FIRST_BATCH_SIZE = 16
# A fault that a neuron's best queries all miss is undetectable, or too rare to search for.
MAX_QUERIES_PER_NEURON = 1024
# Queries that are already selected cost nothing more, so this many of them are tried first.
MAX_REUSED_QUERIES = 112
# Bounds faults × queries × kept neurons, to about a minute. Only dense kernel models reach it.
MAX_WORK = 10**9


@dataclass(frozen=True)
class FaultDetections:
    """For each nonzero parameter, the index of a query that detects its fault, or -1."""

    sign_flips: Ints
    low_bit_flips: Ints


class FaultSimulator:
    """Evaluates `model` with one parameter of one neuron changed."""

    def __init__(self, model: FixedPointModel) -> None:
        self.gate = get_fixed_gate(model)
        self.head = model.head
        self.adapter = create_head_adapter(model)
        self.head_parameters = self.adapter.get_neuron_parameters()
        score_parameters = np.column_stack([self.gate.score.weights, self.gate.score.bias])
        # Parameters that the gate never reads are set to zero, so that they have no faults.
        if self.gate.tree:
            score_parameters[:, :-1] = 0
        if model.neuron_count == 1 or (self.gate.tree and model.keep == 1):
            score_parameters[:] = 0
        self.score_parameter_count = score_parameters.shape[1]
        self.parameters = np.hstack([score_parameters, self.head_parameters])

    def find_detections(self, queries: Ints, is_selected: Bools) -> FaultDetections:
        """Find a detecting query for each fault, using few queries outside `is_selected`."""
        is_selected = is_selected.copy()
        sign_flips, low_bit_flips = [], []
        for neuron, ranks in enumerate(rank_queries(self.gate, queries)):
            order = np.argsort(ranks, kind="stable")
            if not is_selected.all():
                order = np.concatenate([order[is_selected[order]][:MAX_REUSED_QUERIES], order])
            detections = self._detect_neuron_faults(neuron, queries, order[:MAX_QUERIES_PER_NEURON])
            is_selected[detections[detections >= 0]] = True
            sign_flips.append(detections[: len(detections) // 2])
            low_bit_flips.append(detections[len(detections) // 2 :])
        return FaultDetections(np.concatenate(sign_flips), np.concatenate(low_bit_flips))

    def create_mutants(self, neuron: int) -> Ints:
        """Return one faulty copy of the neuron's parameters per fault: sign flips come first."""
        parameters = self.parameters[neuron]
        indices = np.flatnonzero(parameters)
        mutants = np.tile(parameters, (2 * len(indices), 1))
        faulty_values = np.concatenate([-parameters[indices], parameters[indices] ^ 1])
        mutants[np.arange(len(mutants)), np.tile(indices, 2)] = faulty_values
        return mutants

    def simulate(self, neuron: int, mutants: Ints, queries: Ints) -> Bools:
        """Return whether each mutant of `neuron` changes each answer, shape (queries, mutants)."""
        gate, bank = self.gate, neuron % self.gate.keep
        input_codes, operands = np.hsplit(queries, [len(gate.inputs)])
        correct = gate(input_codes)
        expected = _evaluate_head(self.head, correct, operands)
        score_mutants, head_mutants = np.hsplit(mutants, [self.score_parameter_count])
        kept_scores = self._compute_scores(correct.z, correct.neurons)
        winners, winner_scores = self._select_bank_winners(neuron, score_mutants, correct)

        # The head runs only for the (query, mutant) pairs in which the fault reaches it.
        has_head_fault = (head_mutants != self.head_parameters[neuron]).any(axis=1)
        rows, columns = np.nonzero(
            (winners != correct.neurons[:, bank, None])
            | (winner_scores != kept_scores[:, bank, None])
            | (has_head_fault & (winners == neuron))
        )
        is_detected = np.zeros((len(queries), len(mutants)), dtype=np.bool_)
        if not len(rows):
            return is_detected
        # Each mutant is appended to the head as an extra neuron, which stands in for `neuron`.
        neurons, scores = correct.neurons[rows], kept_scores[rows]
        pair_winners = winners[rows, columns]
        neurons[:, bank] = np.where(
            pair_winners == neuron, gate.neuron_count + columns, pair_winners
        )
        scores[:, bank] = winner_scores[rows, columns]
        distances = scores.max(axis=1, keepdims=True) - scores >> gate.fraction_bits
        weights = gate.exp_table.take(distances, mode="clip")
        faulty = GateOutput(
            correct.z[rows], neurons, weights, correct.flags[rows], best_banks=scores.argmax(axis=1)
        )
        parameters = np.vstack([self.head_parameters, head_mutants])
        faulty_head = self.adapter.replace_neuron_parameters(parameters)
        answers = _evaluate_head(faulty_head, faulty, operands[rows])
        is_detected[rows, columns] = (answers != expected[rows]).any(axis=1)
        return is_detected

    def _detect_neuron_faults(self, neuron: int, queries: Ints, order: Ints) -> Ints:
        """Try the queries in `order`. Return the index of one that detects each fault, or -1."""
        mutants = self.create_mutants(neuron)
        detections = np.full(len(mutants), -1)
        start, batch_size, work_left = 0, FIRST_BATCH_SIZE, MAX_WORK // self.gate.neuron_count
        while start < len(order) and work_left > 0 and (detections < 0).any():
            pending = np.flatnonzero(detections < 0)
            elements_per_query = len(pending) * (self.gate.keep + queries.shape[1])
            batch_size = min(batch_size, max(1, CHUNK_ELEMENTS // elements_per_query))
            batch = order[start : start + batch_size]
            is_detected = self.simulate(neuron, mutants[pending], queries[batch])
            while is_detected.any():  # greedy set cover
                best = is_detected.sum(axis=1).argmax()
                detections[pending[is_detected[best]]] = batch[best]
                is_detected &= ~is_detected[best]
            work_left -= len(batch) * len(pending) * self.gate.keep
            start += batch_size
            batch_size *= 2
        return detections

    def _compute_scores(self, z: Ints, neurons: Ints) -> Ints:
        """Return the fault-free scores of `neurons`, which has one row per row of `z`."""
        score = self.gate.score
        if self.gate.tree:
            return score.bias[neurons] >> score.shift
        return score.compute_selected(self.gate.compute_features(z), neurons)

    def _select_bank_winners(
        self, neuron: int, score_mutants: Ints, correct: GateOutput
    ) -> tuple[Ints, Ints]:
        """Return the neuron that the bank keeps and its score, each of shape (queries, mutants)."""
        gate, z, bank = self.gate, correct.z, neuron % self.gate.keep
        if gate.tree:
            winners = np.repeat(correct.neurons[:, bank, None], len(score_mutants), axis=1)
            scores = score_mutants[:, -1] >> gate.score.shift
            return winners, np.where(winners == neuron, scores, self._compute_scores(z, winners))
        mutated = replace(
            gate.score, weights=score_mutants[:, :-1], bias=score_mutants[:, -1].copy()
        )
        scores = mutated(gate.compute_features(z))
        rivals = np.setdiff1d(np.arange(bank, gate.neuron_count, gate.keep), [neuron])
        if not len(rivals):
            return np.full_like(scores, neuron), scores
        rival_scores = self._compute_scores(z, np.tile(rivals, (len(z), 1)))
        best_rival = rivals[rival_scores.argmax(axis=1), None]
        best_score = rival_scores.max(axis=1, keepdims=True)
        is_winner = (scores > best_score) | ((scores == best_score) & (neuron < best_rival))
        return np.where(is_winner, neuron, best_rival), np.maximum(scores, best_score)


def _evaluate_head(head: IntegerHead, gate_output: GateOutput, operands: Ints) -> Ints:
    """Return the answer codes, with the flags in the last column."""
    codes, head_flags = head.evaluate(gate_output, operands)
    return np.column_stack([codes, gate_output.flags | head_flags])
