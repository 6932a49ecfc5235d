"""The accuracy charts of a classifier."""

import numpy as np

from ...model.comparison import compute_log_loss
from ...model.fixed_classifier import FixedClassifier
from ...model.floating.classifier import FloatClassifier
from ...model.validation import encode_classes
from ...utils.arrays import Floats, Ints
from ..data import Columns
from .plotting import (
    BLUE,
    GREY,
    Chart,
    create_axes,
    draw_error_histogram,
    draw_word_length_sweep,
    render_chart,
)

_RELIABILITY_BIN_COUNT = 10


def draw_class_charts(model: FixedClassifier, inputs: Columns, y: np.ndarray) -> list[Chart]:
    """Draw a reliability diagram, the fixed-point error and the word-length sweep."""
    classes = encode_classes(y, model.labels, model.target)
    fixed_probabilities = model.predict_proba(inputs)
    float_probabilities = FloatClassifier(model.source).predict_proba(inputs)
    return [
        _draw_reliability_diagram(classes, fixed_probabilities),
        draw_error_histogram(fixed_probabilities - float_probabilities, "probability"),
        draw_word_length_sweep(
            model,
            inputs,
            lambda variant: compute_log_loss(classes, variant.predict_proba(inputs)),
            compute_log_loss(classes, float_probabilities),
            "log loss",
        ),
    ]


def _draw_reliability_diagram(classes: Ints, probabilities: Floats) -> Chart:
    axes = create_axes("predicted probability", "observed frequency")
    is_true_class = (classes[:, None] == np.arange(probabilities.shape[1])).ravel()
    predicted = probabilities.ravel()
    _, bin_indices, bin_sizes = np.unique(
        (_RELIABILITY_BIN_COUNT * predicted).astype(int), return_inverse=True, return_counts=True
    )
    mean_predicted = np.bincount(bin_indices, predicted) / bin_sizes
    observed = np.bincount(bin_indices, is_true_class) / bin_sizes
    axes.plot([0, 1], [0, 1], color=GREY, lw=1)
    axes.scatter(mean_predicted, observed, 4 + 80 * np.sqrt(bin_sizes / bin_sizes.max()), BLUE)
    caption = (
        f"On {len(classes):,} rows. The diagonal is perfect calibration. A point grows with its "
        f"number of predictions, from {bin_sizes.min():,} to {bin_sizes.max():,}."
    )
    return render_chart(axes, "Calibration", caption)
