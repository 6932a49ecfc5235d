"""Files from earlier releases keep their digests and answers. Add fixtures; never replace one."""

import json
import re
import zipfile
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from fractile.model import load
from fractile.model.storage_keys import STORAGE_KEYS
from fractile.model.table import read_for_model

STORED_DIRECTORY = Path(__file__).with_name("stored")
CODEC_DIRECTORY = next(Path(__file__).parents[1].rglob("stored/adaptive.codec")).parent
DIGESTS = json.loads((STORED_DIRECTORY / "digests.json").read_text())
LEVELS = [0.001, 0.3, 0.5, 0.99]

# The last bits of a float model's answers depend on the processor's vector instructions.
each_number_format = pytest.mark.parametrize(
    ("number_format", "tolerance"), [("fixed", 0), ("float", 1e-7)]
)

# The field keys of each class key, in stored order. Only appending to this table is compatible.
RELEASED_KEYS = {
    "Field": "name bits signed scale offset label",
    "Curve": "x y",
    "Column": "name low high categories curve",
    "Novelty": "probes offset low high",
    "Tree": "axis threshold",
    "Gate": "columns matrix offset bias weights curvature keep tree novelty",
    "QuantileHead": "location slopes width unwarp level step origin",
    "Parameters": "gate head targets",
    "ClassHead": "labels classes",
    "ClassParameters": "gate head targets",
    "Affine": "weights drops bias shift",
    "Segments": "breaks intercept slope shift",
    "Input": "field low high centre drop curve categories",
    "Scale": "mix bits",
    "Boxes": "probes low high scaling",
    "FixedGate": "inputs scale squares score exp fine keep tree novelty z_step z_offset "
    "tables exp_step",
    "Logit": "away width shift",
    "Cumulative": "y answer warp unlevel",
    "FixedHead": "level level_range calibrate grid fine locate rate shift sigmoid logit "
    "unsaturated unwarp value cumulative",
    "FixedModel": "gate head source answers_cdf",
    "FixedClassHead": "classes bits probability logs fraction ratio",
    "FixedClassifier": "gate head source",
    "Adaptation": "value size cepstrum cepstrum_step cepstrum_keep slow_share pitch_step "
    "pitch_keep pitch_neighbours pitch_threshold pitch_gain pitch_feedback base scale_step "
    "scale_keep voicing_gain envelope_gain envelope_feedback envelope_lead",
    "Coder": "adaptation network",
    "Prototypes": "network points gains rate",
    "Codec": "rate coders prototypes",
}

# Classes and fields that were added after the fixtures were written.
ADDED_KEYS = {
    "Parameters": "gate head targets statistics",
    "ClassParameters": "gate head targets statistics",
    "TrainingStatistics": "row_count input_ranges input_quantiles input_correlation z_low z_high "
    "target",
    "TargetStatistics": "value_range decimal_places levels latent_low latent_high",
    "ReciprocalTable": "entries address_shift product_shift",
    "LevelTable": "magnitudes is_upper max_magnitude",
    "FixedVariableWidth": "log_factor fraction_bits inverse_factors",
    "LogClosedForm": "levels scale mantissas shift",
    "LogMixture": "levels log_weight log_shift argument_decays deviation_decays terms",
}


def read_index(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("fractile.json"))


def test_storage_keys_are_unchanged():
    import_module("fractile.apps.codec.codec")  # registers the codec's classes
    classes = {keys.class_key: cls for cls, keys in STORAGE_KEYS.items()}
    for class_key, text in [*RELEASED_KEYS.items(), *ADDED_KEYS.items()]:
        cls, released_keys = classes[class_key], text.split()
        field_keys = list(STORAGE_KEYS[cls].field_keys.values())
        assert field_keys[: len(released_keys)] == released_keys, class_key
        # A field that was appended is omitted from files and digests only while it is None.
        appended_fields = [field for field in fields(cls) if field.init][len(released_keys) :]
        assert all(field.default is None for field in appended_fields), class_key


def test_every_released_class_occurs_in_a_fixture():
    class_keys = set()
    for path in [*STORED_DIRECTORY.glob("*.npz"), *CODEC_DIRECTORY.glob("*.codec")]:
        class_keys.update(re.findall(r'"class": "(\w+)"', json.dumps(read_index(path))))
    assert class_keys >= set(RELEASED_KEYS)


@pytest.mark.parametrize("file_name", DIGESTS)
def test_saving_a_loaded_model_keeps_its_digest(file_name, tmp_path):
    load(STORED_DIRECTORY / file_name).save(tmp_path / "copy.npz")
    assert read_index(tmp_path / "copy.npz")["sha256"] == DIGESTS[file_name]


@each_number_format
def test_quantile_model_keeps_its_answers(number_format, tolerance):
    model = load(STORED_DIRECTORY / f"{number_format}.npz")
    X = read_for_model(STORED_DIRECTORY / "rows.csv", model.columns, model.target).X
    expected = np.loadtxt(STORED_DIRECTORY / f"{number_format}.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(model.predict(X, LEVELS), expected[:, :-1], rtol=tolerance)
    np.testing.assert_array_equal(model.flags(X), expected[:, -1])


@each_number_format
def test_classifier_keeps_its_answers(number_format, tolerance):
    name = f"{number_format}-classes"
    model = load(STORED_DIRECTORY / f"{name}.npz")
    X = read_for_model(STORED_DIRECTORY / "rows.csv", model.columns, model.target, model.labels).X
    expected = np.loadtxt(STORED_DIRECTORY / f"{name}.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(np.column_stack(model.answer(X)), expected, rtol=tolerance)


# "curves" has input curves, a category, input mixing, novelty boxes, a target warp and a CDF head.
# "tree" has a tree gate. "lags" has lagged columns and the closed-form head of one kept neuron.
@pytest.mark.parametrize("name", ["curves", "tree", "lags"])
@each_number_format
def test_model_with_optional_parts_keeps_its_answers(name, number_format, tolerance):
    model = load(STORED_DIRECTORY / f"{number_format}-{name}.npz")
    stored = json.loads((STORED_DIRECTORY / f"{name}.json").read_text())
    X, expected = np.array(stored["X"]), stored[number_format]
    np.testing.assert_allclose(model.predict(X, LEVELS), expected["quantiles"], rtol=tolerance)
    np.testing.assert_allclose(model.cdf(X, stored["y"]), expected["cdf"], rtol=tolerance)
    np.testing.assert_array_equal(model.flags(X), expected["flags"])
