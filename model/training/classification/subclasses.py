"""Summarizes the training rows of each subclass, from which an adaptive core starts."""

from dataclasses import replace

from ...parameters import ClassParameters, SubclassStatistics
from ..data.dataset import Dataset
from .batch import build_samples, extract_network
from .cost import NeuronLayout, predict_classes
from .data_model import SufficientStatistics

_MAX_SCORE_COUNT = 20_000_000  # rows × neurons, which bounds the time and the memory


def attach_subclass_statistics(parameters: ClassParameters, dataset: Dataset) -> ClassParameters:
    """Return `parameters` with the `subclasses` of `dataset`. Lookup tables have none."""
    if parameters.gate.tables:
        return parameters
    network, layout = extract_network(parameters)
    samples = build_samples(parameters.gate, dataset)
    samples = samples.subsample(_MAX_SCORE_COUNT // layout.neuron_count)
    decisions = replace(samples, classes=predict_classes(samples.z @ network, layout))
    labeled, decided = (
        SufficientStatistics.from_samples(network, layout, each) for each in (samples, decisions)
    )
    return replace(parameters, subclasses=summarize_subclasses(labeled, decided, layout))


def summarize_subclasses(
    labeled: SufficientStatistics, decided: SufficientStatistics, layout: NeuronLayout
) -> SubclassStatistics:
    """Return the Gaussians of rows that were divided by their labels, and by the decisions."""
    counts, means, covariance = labeled.estimate_gaussians(layout)
    # One row at the labeled mean defines the mean of a subclass that no decision selects.
    decided_means = (decided.sums[:, 1:] + means) / (decided.sums[:, :1] + 1)
    return SubclassStatistics(counts, means, decided_means, covariance)
