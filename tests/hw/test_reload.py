"""A reloadable core uses a new weight image completely or not at all."""

import numpy as np
import pytest

from fractile.boards.driver import Driver
from fractile.hw.core import Core
from fractile.hw.export.vectors import generate_random_codes
from fractile.hw.plan import Plan
from fractile.model import quantize
from fractile.sim.board import simulate
from fractile.utils.errors import CheckError, InputError


def matches_model(board, model):
    queries = generate_random_codes(model.query_fields, 100, np.random.default_rng(0))
    return np.array_equal(board.evaluate(queries), model.evaluate(queries))


@pytest.mark.slow
def test_core_accepts_only_valid_images_of_its_own_layout(make_network, make_retrained_model):
    old_model = quantize(*make_network(1, 2, 8, 1, ["tree", "level"]), bits=7)
    new_model = make_retrained_model(old_model, ["tree", "level"])
    plan = Plan(clock_mhz=10, dsps_per_lane=99, reloadable=True)
    image = Core(old_model, plan).build_image(new_model)
    wrong_signature = [image[0] ^ 2, *image[1:]]
    wrong_checksum = [image[0], image[1] ^ 1, *image[2:]]
    with simulate(old_model, plan) as board:
        assert matches_model(board, old_model)
        assert not matches_model(board, new_model)
        for invalid_image in (wrong_signature, wrong_checksum):
            with pytest.raises(CheckError, match="refused the weights"):
                board.load(new_model, invalid_image)
        with pytest.raises(CheckError, match="did not finish"):
            Driver(old_model, board._port)
        board.load(new_model, image)
        assert matches_model(board, new_model)


@pytest.mark.parametrize(
    ("network_arguments", "differing_field"),
    [((1, 2, 6, 2), "score.weights"), ((1, 3, 4, 2), "gate.inputs")],
)
def test_model_of_another_shape_is_rejected(make_network, network_arguments, differing_field):
    core = Core(quantize(*make_network(1, 2, 4, 2), bits=6), Plan(reloadable=True))
    with pytest.raises(InputError, match=f"does not match the core.*{differing_field}"):
        core.build_image(quantize(*make_network(*network_arguments), bits=6))


def test_core_with_constant_weights_has_no_image(get_design):
    design = get_design("plain")
    with pytest.raises(InputError, match="generate it with --reloadable"):
        design.build_image(design.model)
