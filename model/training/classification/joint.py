"""The joint likelihood of a network and a data model, which JNDDE maximizes.

::

    p(z, k) = prior_k · exp(w_k·z) · Σ_m q_m · N(z; o_m, σ_m²·I) / M_k
    M_k     = Σ_m q_m · exp(w_k·o_m + σ_m²·|w_k|² / 2)

The mixture is the same for all subclasses k, so Bayes' rule cancels it, and leaves a softmax with
the biases log prior_k − log M_k. Training optimizes the priors instead of the biases, because they
are far better conditioned. Throughout, k indexes subclasses, m components and j inputs.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from ....utils.arrays import Floats, Ints
from ....utils.jit import jit_fastmath
from .cost import LabeledSamples, NeuronLayout

_MIN_VARIANCE = 1e-4  # of scaled inputs, so that no component collapses onto repeated rows
_MIN_INITIAL_VARIANCE = 1e-2
_MAX_LOG_VARIANCE = 10  # keeps the line search from overflowing
_RIDGE = 1e-2  # towards the initial parameters
_MAX_ITERATIONS = 300
_MAX_ONLINE_GRADIENT = 20.0  # limits an outlier's effect on one step


class JointParameters(NamedTuple):
    """The parameters of the joint density."""

    subclasses: Floats  # (subclasses, 1 + inputs): the prior's logit, then w
    components: Floats  # (components, 2 + inputs): the logit of q, log σ², then o

    @classmethod
    def from_network(
        cls,
        network: Floats,
        samples: LabeledSamples,
        component_count: int,
        rng: np.random.Generator,
    ) -> Self:
        """Return initial parameters that approximate `network`, with near-equal components."""
        responsibilities = softmax(samples.z @ network, axis=1) * samples.weight[:, None] + 1e-9
        z, counts = samples.z[:, 1:], responsibilities.sum(axis=0)
        means = responsibilities.T @ z / counts[:, None]
        scatter = samples.weight @ (z**2).sum(axis=1) - counts @ (means**2).sum(axis=1)
        variance = max(scatter / counts.sum() / z.shape[1], _MIN_INITIAL_VARIANCE)
        components = rng.normal(0, 0.1 * variance, (component_count, 2 + z.shape[1]))
        components[:, 1] += np.log(variance)
        return cls(np.column_stack([np.log(counts), means / variance]), components)

    @property
    def variances(self) -> Floats:
        return np.exp(self.components[:, 1])

    def permute_inputs(self, order: Ints) -> JointParameters:
        """Return the same density for the inputs `z[:, order]`."""
        return JointParameters(
            self.subclasses.take([0, *(1 + order)], axis=1),
            self.components.take([0, 1, *(2 + order)], axis=1),
        )

    def to_network(self) -> Floats:
        """Return the posterior over the subclasses, as a matrix (1 + inputs, subclasses)."""
        log_normalizers = logsumexp(_compute_normalizer_terms(*self), axis=1)
        bias = log_softmax(self.subclasses[:, 0]) - log_normalizers
        return np.vstack([bias, self.subclasses[:, 1:].T])

    def to_gaussians(self) -> tuple[Floats, Floats]:
        """Return the log weight and the mean of each (subclass, component): the paper's eq. 4."""
        log_priors = log_softmax(self.subclasses[:, :1], axis=0)
        log_weights = log_priors + log_softmax(_compute_normalizer_terms(*self), axis=1)
        means = self.components[:, 2:] + self.variances[:, None] * self.subclasses[:, None, 1:]
        return log_weights, means


@jit_fastmath
def _normalize_logits(logits: Floats) -> float:
    """Replace `logits` with their softmax, and return their log-sum-exp."""
    max_logit, total = logits.max(), 0.0
    for i in range(len(logits)):
        logits[i] = np.exp(max(logits[i] - max_logit, -200.0))
        total += logits[i]
    for i in range(len(logits)):
        logits[i] /= total
    return float(max_logit + np.log(total))


@jit_fastmath
def _compute_normalizer_terms(subclasses: Floats, components: Floats) -> Floats:
    """Return the logarithm of each term of M, shape (subclasses, components), for unscaled q."""
    terms = np.empty((len(subclasses), len(components)))
    for m in range(len(components)):
        half_variance = np.exp(components[m, 1]) / 2
        for k in range(len(subclasses)):
            terms[k, m] = components[m, 0]
            for j in range(1, subclasses.shape[1]):
                terms[k, m] += subclasses[k, j] * (
                    components[m, 1 + j] + half_variance * subclasses[k, j]
                )
    return terms


@jit_fastmath
def compute_log_likelihood(
    subclasses: Floats,
    components: Floats,
    neuron_class: Ints,
    z: Floats,
    classes: Ints,
    weight: Floats,
) -> tuple[float, Floats, Floats]:
    """Return Σ weight · log p(z, class), and its gradients for `subclasses` and `components`."""
    subclass_gradient, component_gradient = np.zeros_like(subclasses), np.zeros_like(components)
    width, variance = z.shape[1], np.exp(components[:, 1])
    terms, priors = _compute_normalizer_terms(subclasses, components), subclasses[:, 0].copy()
    bias = subclasses[:, 0] - _normalize_logits(priors)
    for k in range(len(bias)):
        bias[k] -= _normalize_logits(terms[k])

    # The posteriors hold logits until they are normalized.
    total, subclass_posterior = 0.0, np.empty(len(bias))
    component_posterior, distances = np.empty(len(components)), np.empty(len(components))
    for row in range(len(z)):
        for k in range(len(subclass_posterior)):
            subclass_posterior[k] = bias[k] if neuron_class[k] == classes[row] else -1e300
            for j in range(1, width):
                subclass_posterior[k] += subclasses[k, j] * z[row, j]
        for m in range(len(component_posterior)):
            distances[m] = 0.0
            for j in range(1, width):
                distances[m] += (z[row, j] - components[m, 1 + j]) ** 2 / variance[m]
            log_volume = (width - 1) * (components[m, 1] + np.log(2 * np.pi))
            component_posterior[m] = components[m, 0] - (distances[m] + log_volume) / 2
        total += weight[row] * (
            _normalize_logits(subclass_posterior) + _normalize_logits(component_posterior)
        )
        for k in range(len(subclass_posterior)):
            for j in range(width):
                subclass_gradient[k, j] += weight[row] * subclass_posterior[k] * z[row, j]
        for m in range(len(component_posterior)):
            mass = weight[row] * component_posterior[m]
            component_gradient[m, 0] += mass
            component_gradient[m, 1] += mass * (distances[m] - width + 1) / 2
            for j in range(1, width):
                component_gradient[m, 1 + j] += (
                    mass * (z[row, j] - components[m, 1 + j]) / variance[m]
                )

    # The gradient through the normalizers M and the priors' softmax.
    total_weight = weight.sum()
    for k in range(len(subclass_posterior)):
        for m in range(len(component_posterior)):
            mass = subclass_gradient[k, 0] * terms[k, m]
            component_gradient[m, 0] -= mass
            for j in range(1, width):
                w = subclasses[k, j]
                component_gradient[m, 1] -= mass * variance[m] * w**2 / 2
                component_gradient[m, 1 + j] -= mass * w
                subclass_gradient[k, j] -= mass * (components[m, 1 + j] + variance[m] * w)
        subclass_gradient[k, 0] -= total_weight * priors[k]
    return total, subclass_gradient, component_gradient


def maximize_likelihood(
    initial: JointParameters, layout: NeuronLayout, samples: LabeledSamples
) -> JointParameters:
    """Return the parameters that L-BFGS finds for the likelihood with a weak ridge."""
    total_weight, split_index = samples.weight.sum(), initial.subclasses.size
    initial_vector = np.concatenate([part.ravel() for part in initial])

    def unflatten_parameters(vector: Floats) -> JointParameters:
        return JointParameters(
            vector[:split_index].reshape(initial.subclasses.shape),
            vector[split_index:].reshape(initial.components.shape),
        )

    def evaluate_objective(vector: Floats) -> tuple[float, Floats]:
        log_likelihood, *gradients = compute_log_likelihood(
            *unflatten_parameters(vector),
            layout.neuron_class,
            samples.z,
            samples.classes,
            samples.weight,
        )
        gradient = np.concatenate([part.ravel() for part in gradients])
        displacement = vector - initial_vector
        cost = float(_RIDGE * displacement @ displacement / 2 - log_likelihood)
        return cost / total_weight, (_RIDGE * displacement - gradient) / total_weight

    bounds = np.full((len(initial_vector), 2), [-np.inf, np.inf])
    log_variances = slice(split_index + 1, None, initial.components.shape[1])
    bounds[log_variances] = np.log(_MIN_VARIANCE), _MAX_LOG_VARIANCE
    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-8}
    result = minimize(evaluate_objective, initial_vector, jac=True, bounds=bounds, options=options)
    return unflatten_parameters(result.x)


@jit_fastmath
def update_online(
    subclasses: Floats,
    components: Floats,
    neuron_class: Ints,
    z: Floats,
    classes: Ints,
    step_sizes: Floats,
) -> None:
    """Take one gradient ascent step for each row in turn, in place.

    Each parameter's step is divided by an estimate of the likelihood's curvature along it.
    """
    unit_weight, input_count = np.ones(1), z.shape[1] - 1
    for row in range(len(z)):
        rows = slice(row, row + 1)
        _, subclass_gradient, component_gradient = compute_log_likelihood(
            subclasses, components, neuron_class, z[rows], classes[rows], unit_weight
        )
        mixture_weights = components[:, 0].copy()
        _normalize_logits(mixture_weights)
        variance = np.exp(components[:, 1])
        mean_variance, step = (mixture_weights * variance).sum(), step_sizes[row]
        for k in range(len(subclasses)):
            subclasses[k, 0] += step * subclass_gradient[k, 0]
            for j in range(1, 1 + input_count):
                subclasses[k, j] += step * _clip_gradient(subclass_gradient[k, j]) / mean_variance
        for m in range(len(components)):
            damping = variance[m] / (1 + variance[m])
            components[m, 0] += step * damping * component_gradient[m, 0]
            change = step * damping * _clip_gradient(component_gradient[m, 1] / input_count)
            components[m, 1] = max(components[m, 1] + change, np.log(_MIN_VARIANCE))
            for j in range(2, 2 + input_count):
                components[m, j] += step * damping * _clip_gradient(component_gradient[m, j])


@jit_fastmath
def _clip_gradient(gradient: float) -> float:
    return min(max(gradient, -_MAX_ONLINE_GRADIENT), _MAX_ONLINE_GRADIENT)
