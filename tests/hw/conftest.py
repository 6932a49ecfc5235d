"""Small generated designs, retrained models, and records that reach the limits of their slots."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from fractile.hw.export.design_files import write_design
from fractile.hw.export.integration import write_integration_files
from fractile.hw.export.vectors import generate_corner_codes, generate_random_codes
from fractile.hw.folder import Design
from fractile.hw.plan import Plan
from fractile.hw.records import Record
from fractile.model import quantize
from fractile.model.formats import Field
from fractile.model.parameters import Flag
from fractile.model.refit import quantize_for_core


@pytest.fixture(scope="session")
def get_design(make_network):
    """A function that returns the design named "plain", "multilane" or "reloadable"."""

    @cache
    def get_design(name):
        if name == "multilane":
            model = quantize(*make_network(1, 2, 2, 1, ["categories"]), bits=5)
            return Design(model, Plan(lanes=3, interval=2, clock_mhz=50, dsps_per_lane=99), name)
        if name == "reloadable":
            model = quantize(*make_network(1, 2, 4, 2, ["novelty", "level"]), bits=5)
            return Design(model, Plan(clock_mhz=50, dsps_per_lane=99, reloadable=True), name)
        formats = {"x0": Field("adc", 18, True, 2**-17), "y": Field("dac", 6, True, 0.07)}
        parameters, X, _ = make_network(1, 2, 2, 1, ["novelty"])
        # No targets are passed, since their format is too narrow on purpose: answers saturate.
        model = quantize(parameters, X, bits=5, formats=formats)
        return Design(model, Plan(clock_mhz=50, dsps_per_lane=99), name)

    return get_design


@pytest.fixture(scope="session")
def get_output_directory(get_design, tmp_path_factory):
    """A function that returns a shared directory with all files of the named design."""

    @cache
    def get_output_directory(name):
        design, output_directory = get_design(name), tmp_path_factory.mktemp(name)
        write_design(output_directory, design)
        write_integration_files(output_directory, design, design.latency)
        return output_directory

    return get_output_directory


@pytest.fixture(scope="session")
def make_retrained_model(make_network):
    """A function that changes every weight of a two-input model, and keeps its formats."""

    def make_retrained_model(model, extras=()):
        old = model.source
        new, X, _ = make_network(9, 2, model.neuron_count, model.keep, extras)
        gate = replace(old.gate, bias=new.gate.bias, weights=new.gate.weights, tree=new.gate.tree)
        if novelty := old.gate.novelty:
            gate = replace(gate, novelty=replace(novelty, low=novelty.low + 0.3))
        return quantize_for_core(model, replace(old, gate=gate, head=new.head), X)

    return make_retrained_model


@pytest.fixture(scope="session")
def make_records():
    """A function that returns query records and their expected answer records, as two lists.

    In the last quarter of the queries, one slot has a corner value of its C type, which usually
    lies outside the range of its field.
    """

    def make_records(model, count=64):
        random, fields = np.random.default_rng(0), model.query_fields
        query_record, answer_record = Record(fields), Record(model.answer_fields)
        slots = [Field("slot", 8 * slot.size, slot.field.signed) for slot in query_record.slots]
        outliers = generate_random_codes(fields, count // 4, random)
        slot_corners = generate_corner_codes(slots, len(outliers), random)
        for row, slot_codes in zip(outliers, slot_corners, strict=True):
            index = random.integers(len(fields))
            row[index] = slot_codes[index]
        corners = generate_corner_codes(fields, count // 4, random)
        codes = np.vstack([corners, generate_random_codes(fields, count // 2, random), outliers])
        clipped = np.clip(codes, *np.array([(field.low, field.high) for field in fields]).T)
        answers = model.evaluate(clipped)
        answers[(clipped != codes).any(axis=1), -1] |= int(Flag.OUT_OF_RANGE)
        return split_records(query_record, codes), split_records(answer_record, answers)

    def split_records(record, codes):
        data = record.pack(codes)
        return [data[start : start + record.size] for start in range(0, len(data), record.size)]

    return make_records
