import shutil

import numpy as np
import pytest

from fractile.hw.export.design_files import write_design
from fractile.hw.folder import Design
from fractile.hw.plan import Plan
from fractile.model import quantize
from fractile.model.parameters import Column, Gate, NoveltyDetector, Parameters, QuantileHead


@pytest.fixture(scope="session")
def rows():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 2))
    return X, X[:, 0] + random.normal(size=300)


@pytest.fixture(scope="session")
def model(rows):
    """Six kernels on a ring, of which two are kept. Built directly, to save a fit."""
    random = np.random.default_rng(1)
    angle = np.arange(6) * np.pi / 3
    gate = Gate(
        columns=(Column("a", -3.0, 3.0), Column("b", -3.0, 3.0)),
        matrix=np.eye(2),
        offset=np.zeros(2),
        bias=random.normal(0, 0.1, 6),
        weights=2 * np.column_stack([np.cos(angle), np.sin(angle)]),
        curvature=np.zeros((6, 2)),
        keep=2,
        novelty=NoveltyDetector(
            np.eye(2), np.zeros(2), np.full((1, 2), -2.5), np.full((1, 2), 2.5)
        ),
    )
    head = QuantileHead(
        random.normal(size=(6, 1)), random.normal(size=(6, 1, 2)), random.uniform(0.4, 1, (6, 1))
    )
    return quantize(Parameters(gate, head, ("y",)), *rows, bits=7)


@pytest.fixture(scope="session")
def generated_directory(model, tmp_path_factory):
    """An output directory that all tests share, and so must not modify."""
    directory = tmp_path_factory.mktemp("generated")
    write_design(directory, Design(model, Plan(family="ice40up", clock_mhz=30, dsps_per_lane=4)))
    return directory


@pytest.fixture
def output_directory(generated_directory, tmp_path):
    """A copy that a test may modify. Its name has a space, an accent and a quote."""
    return shutil.copytree(generated_directory, tmp_path / "a föld'er")
