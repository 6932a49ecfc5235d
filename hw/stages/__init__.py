"""The stages of the block diagram. They compute what `model.integer` does, bit for bit.

    query ─► inputs ─► gate ─► head ─► answer

    model              `build_model`: the gate, then the head
    gate               `build_gate`, the interface of all gates
      banked_gate      Keeps one neuron per bank, and weights it by the exp table
        score_gate     Selects each bank's neuron by its score
        tree_gate      Selects each bank's neuron by a decision tree
    head               `build_head`, the interface of all heads
      class_head       Class probabilities and log-likelihood ratios
      quantile_head    A quantile, and optionally the CDF
        mixture            The kept neurons' locations and scales, and their CDF
        closed_form_head   The quantile of a single neuron
          log_closed_form    Its offset from the location, as a sum of logarithms
        bisection_head     The quantile of a mixture
          level_comparators  The decision of one step
    inputs, table_layer, affine, piecewise, tree_search, flags
                       Building blocks of both

A new gate or head is a module that registers an implementation for its integer type with
`build_gate` or `build_head`, and is imported below.

A `Loop.get_index` is requested a few cycles before the operands that it will meet, so that the
addresses and the table reads in between add no latency. The offsets affect latency and area only.
"""

from . import banked_gate, class_head, quantile_head  # noqa: F401 (these register themselves)
