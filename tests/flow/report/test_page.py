"""report.html."""

import base64
import re
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from fractile.flow.evaluation import score_data
from fractile.flow.report.page import render_page
from fractile.flow.report.summary import Report
from fractile.model.metrics import LEVELS, compute_pinball_loss
from fractile.model.table.example import make_example_table

UNSAFE_TEXT = '</title><script>"é" $\\x$ \x1b 温'
REPORT = Report(
    *("icebreaker", "ice40up", "routed", 51.0, 48.0, 4, 1, 12e6, 30, 625.0, 2345, 1000, 8, 2),
    available={"luts": 5280, "dsps": 0},
    by_stage={"score": 1234, "bisect": 0},
    notes=(UNSAFE_TEXT,),
)


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def model(motor_model):
    return replace(motor_model, source=replace(motor_model.source, targets=(UNSAFE_TEXT,)))


def test_page_shows_figures_and_escapes_user_text(model):
    page = ParsedPage(render_page(REPORT, model))
    for figure in (
        "12,000,000",
        "625 ns",
        "48 MHz",
        "2,345 of 5,280",
        "1,234",
        f"{UNSAFE_TEXT} on ice",
    ):
        assert figure in page.text
    assert "script" not in page.tags
    assert page.links == []


def test_table_adds_five_embedded_charts(motor_table, model, caplog):
    caplog.set_level("INFO", "fractile")
    table = replace(motor_table, target=UNSAFE_TEXT)
    page = ParsedPage(render_page(REPORT, model, table))
    charts = [re.fullmatch(r"data:image/svg\+xml;base64,(.*)", link)[1] for link in page.links]
    _, _, fan, _, word_length_sweep = (
        "".join(ElementTree.fromstring(base64.b64decode(chart)).itertext()) for chart in charts
    )
    assert '<script>"é" $\\x$' in fan
    assert (
        f"this core: {compute_pinball_loss(table.y, model.predict(table.X, LEVELS)):.4g}"
        in word_length_sweep
    )
    assert page.text.count("Probably trained on these rows") == len(charts) + 2
    assert caplog.messages == []


def test_page_shows_test_scores_and_units(motor_table, motor_model):
    source = replace(motor_model.source, units=(("winding_c", "<b>°C"),))
    model = replace(motor_model, source=source)
    sample = score_data(model, make_example_table(200, seed=1), training=motor_table)
    page = ParsedPage(render_page(REPORT, model, sample))
    assert page.text.count("Not trained on these rows") == len(page.links) + 2
    assert f"{sample.evaluation.loss:.4g} <b>°C" in page.text
    assert f"{sample.evaluation.baselines.linear:.4g}" in page.text
    fan_chart = ElementTree.fromstring(base64.b64decode(page.links[2].partition(",")[2]))
    assert "winding_c (<b>°C)" in "".join(fan_chart.itertext())
