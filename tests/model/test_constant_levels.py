"""`FixedModel.with_quantiles` answers several levels in one query."""

import numpy as np
import pytest

from fractile.model import load, quantize
from fractile.utils.errors import InputError

LEVELS = (0.95, 0.05, 0.5)


@pytest.mark.parametrize("keep", [1, 2])
def test_one_query_gives_the_quantiles_of_separate_queries(make_network, tmp_path, keep):
    parameters, X, _ = make_network(keep=keep, extras=["unwarp", "level"])
    model = quantize(parameters, X, bits=8)
    model.with_quantiles(LEVELS).save(tmp_path / "fixed.npz")
    loaded = load(tmp_path / "fixed.npz")
    assert loaded.quantile_levels == LEVELS
    assert [field.name for field in loaded.query_fields] == ["x0", "x1"]
    assert [field.name for field in loaded.answer_fields] == ["value0", "value1", "value2", "flags"]
    expected_values, expected_flags = model.answer(X, LEVELS)
    answers = loaded.evaluate(loaded.encode(X))
    assert np.array_equal(loaded.decode_values(answers[:, :-1]), expected_values)
    assert np.array_equal(answers[:, -1], expected_flags)
    values, _ = loaded.answer(X, [0.5, 0.95], loaded.evaluate)
    assert np.array_equal(values, expected_values[:, [2, 0]])


def test_invalid_levels_are_named_in_the_error(make_network):
    parameters, X, _ = make_network()
    model = quantize(parameters, X, bits=6)
    with pytest.raises(InputError, match=r"must differ .* got \[0.5, 0.500001\]"):
        model.with_quantiles([0.5, 0.1, 0.500001])
    with pytest.raises(InputError, match="1e-06 is outside"):
        model.with_quantiles([1e-6])
    with pytest.raises(InputError, match="level"):
        model.with_quantiles([])
    with pytest.raises(InputError, match="levels is required"):
        model.encode(X)
    model = model.with_quantiles(LEVELS)
    with pytest.raises(InputError, match=r"only the levels \[0.95, 0.05, 0.5\], not 0.25"):
        model.answer(X, [0.25], model.evaluate)
