"""Settings and networks that all tests share."""

import gc
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import Phase, settings

from fractile.flow import fitting
from fractile.model.floating.quantile_model import FloatModel
from fractile.model.parameters import (
    Column,
    Curve,
    Gate,
    NoveltyDetector,
    Parameters,
    QuantileHead,
    TableLayer,
    Tree,
)

# The same examples on every run, no verdict that depends on the speed, and no slow shrinking.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")

# Numba and Amaranth allocate millions of objects, and the default threshold rescans them often.
gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def reduce_flow_effort():
    """Shorten the fits of the flow, the command line and the manual, whose subject is not accuracy.

    The tests of the estimators and the demo fit at the default effort.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "QuantileNetwork", partial(fitting.QuantileNetwork, effort=0.1))
        yield


def _make_increasing_curve(rng, low, high, points, is_flat=False):
    x, y = (np.cumsum(rng.uniform(0.2, 1, points)) for _ in range(2))
    if is_flat:
        y[1] = y[0]
    return Curve(*(low + (high - low) * (v - v[0]) / (v[-1] - v[0]) for v in (x, y)))


def _make_table_layer(rng, columns, output_count, table_count, code_bits=8):
    """Return a random layer, with codes in the default formats of `columns`."""
    formats = []
    for column in columns:
        if column.categories:
            formats += [(0.0, 1.0)] * column.entry_count
        elif column.curve:
            formats.append((0.0, 2 / (2**code_bits - 2)))
        else:
            step = (column.high - column.low) / (2**code_bits - 3)
            formats.append((column.low + (2 ** (code_bits - 1) - 1) * step, step))
    code_offset, code_step = np.array(formats).T
    projections = rng.choice([-2, -1, 0, 1, 4], (2, len(formats)))
    code_limits = np.rint(1 / code_step)
    limits = np.append(code_limits, np.abs(projections) @ code_limits / 2)
    features = rng.integers(len(limits), size=table_count)
    entry_bits = rng.integers(1, 4, (table_count, 1))
    term_count = 2 * output_count
    return TableLayer(
        code_bits=code_bits,
        code_offset=code_offset,
        code_step=code_step,
        projections=projections,
        comparator_features=features,
        thresholds=np.ceil(rng.uniform(-1, 1, table_count) * limits[features]).astype(np.int64),
        addresses=rng.integers(table_count, size=(table_count, 4)),
        entries=rng.integers(0, 1 << entry_bits, (table_count, 16)),
        shifts=rng.integers(0, 5, table_count),
        outputs=rng.integers(output_count, size=table_count),
        linear_terms=np.column_stack(
            [
                rng.integers(output_count, size=term_count),
                rng.integers(len(limits), size=term_count),
                rng.choice([-1, 1], term_count),
                rng.integers(-3, 2, term_count),
            ]
        ),
        output_count=output_count,
    )


def _add_tables(rng, gate, head, X, table_count):
    """Return the gate and head with one table sum for each neuron's location and score."""
    count = gate.keep
    layer = _make_table_layer(rng, gate.columns, 2 * count, table_count)
    sums = layer.compute_sums(layer.encode(gate.expand_inputs(X)))
    step = 1 / sums.std(axis=0).max()
    locations, scores = np.split(np.eye(2 * count), 2)
    gate = replace(
        gate,
        matrix=step * np.eye(2 * count),
        offset=-step * sums.mean(axis=0),
        bias=gate.bias[:count],
        weights=scores,
        curvature=np.zeros_like(scores),
        tree=None,
        tables=layer,
    )
    return gate, replace(
        head, location=head.location[:count], slopes=locations[:, None], width=head.width[:count]
    )


def _make_network(seed=0, inputs=2, neurons=6, keep=2, extras=(), table_count=24):
    """Return random parameters, with rows and targets. `extras` names optional parts.

    The extra "tables" gives `keep` neurons, and overrides "mix", "squares", "tree" and "flat", so
    it is not among `EXTRAS`, which can all be combined.
    """
    rng = np.random.default_rng(seed)
    has_curves = "curves" in extras
    columns = [
        Column(
            f"x{j}",
            -1.0,
            1.0,
            curve=_make_increasing_curve(rng, -1, 1, 5) if has_curves and j % 2 == 0 else None,
        )
        for j in range(inputs)
    ]
    X = rng.uniform(-1, 1, (200, inputs))
    if "categories" in extras:
        columns[0], X[:, 0] = Column("x0", 0, 2, ("0.0", "1.0", "2.0")), rng.integers(0, 3, 200)
    size = sum(column.entry_count for column in columns)
    tree = novelty = None
    if "tree" in extras:
        nodes = (1 << (-(-neurons // keep) - 1).bit_length()) - 1
        neurons = keep * (nodes + 1)
        tree = Tree(rng.integers(0, size, (keep, nodes)), rng.uniform(-1, 1, (keep, nodes)))
    if "novelty" in extras:
        low = rng.uniform(-2, 0, (7, 2))
        novelty = NoveltyDetector(rng.normal(size=(2, size)), np.zeros(2), low, low + 2)
    gate = Gate(
        tuple(columns),
        np.eye(size) + ("mix" in extras) * rng.normal(0, 0.3, (size, size)),
        rng.normal(0, 0.1, size),
        rng.normal(size=neurons),
        rng.normal(0, 2, (neurons, size)),
        ("squares" in extras) * rng.uniform(0, 2, (neurons, size)),
        keep,
        tree,
        novelty,
    )
    head = QuantileHead(
        rng.normal(size=(neurons, 1)),
        ("flat" not in extras) * rng.normal(0, 0.5, (neurons, 1, size)),
        rng.uniform(0.1, 0.5, (neurons, 1)),
        _make_increasing_curve(rng, -3, 3, 6, is_flat=True) if "unwarp" in extras else None,
        _make_increasing_curve(rng, 0, 1, 6) if "level" in extras else None,
        0.25 * ("lattice" in extras),
    )
    if "tables" in extras:
        gate, head = _add_tables(rng, gate, head, X, table_count)
    parameters = Parameters(gate, head, ("y",))
    return parameters, X, FloatModel(parameters).sample(X, random_state=seed)


_make_network.EXTRAS = (
    *("curves", "categories", "mix", "squares", "tree", "novelty"),
    *("flat", "unwarp", "level", "lattice"),
)


@pytest.fixture(scope="session")
def make_network():
    """Return a factory of networks of any size and with any optional part, without training."""
    return _make_network
