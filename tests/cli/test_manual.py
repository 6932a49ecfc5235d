"""Runs the examples of the README and the manual. The hardware pages are tested apart."""

import re
from argparse import _SubParsersAction
from pathlib import Path

import pytest
import soundfile

from fractile.apps.codec.synthetic_speech import SPEECH_SAMPLE_RATE, synthesize_speech
from fractile.cli.parser import build_parser
from fractile.flow import fitting

ROOT = Path(__file__).parents[2]
PAGES = (
    "cli",
    "python-api",
    "data",
    "evaluation",
    "model",
    "fixed-point",
    "classes",
    "equalizer",
    "control",
    "codec",
)
FAST_RUN_OPTIONS = " --neurons 1 --no-novelty --bits 6 --rate 1M --queries 50"  # runs in seconds


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
@pytest.mark.slow
def test_doc_examples_run(run_cli, work_directory, page, monkeypatch):
    monkeypatch.setattr("fractile.model.QuantileNetwork", fitting.QuantileNetwork)  # less effort
    (work_directory / "data.csv").rename("motor.csv")
    pumps = [f"{flow},{'dry' if flow < 9 else 'ok'}" for flow in range(30)]
    (work_directory / "pumps.csv").write_text("\n".join(["flow,state", *pumps]))
    soundfile.write("talk.wav", synthesize_speech(1).astype("int16"), SPEECH_SAMPLE_RATE)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, {})
            continue
        for line in code.splitlines():
            program, arguments = line.split("#")[0].split(maxsplit=1)
            if program == "make":  # these build the environment, so .ci/run runs them
                assert f"\nmake {arguments.strip()}\n" in (ROOT / ".ci/run").read_text()
                continue
            assert program == "fractile"
            arguments, _, output = arguments.partition(" > ")
            if arguments.startswith("run"):
                arguments += FAST_RUN_OPTIONS
            status, stdout, stderr = run_cli(arguments)
            assert status == 0, f"{line}\n{stderr}"
            if output:
                (work_directory / output).write_text(stdout)


def test_manual_mentions_every_command_and_option():
    manual = "".join(path.read_text() for path in (ROOT / "docs").glob("*.md"))
    (commands,) = (a for a in build_parser()._actions if isinstance(a, _SubParsersAction))
    for name, parser in commands.choices.items():
        assert f"fractile {name}" in manual or f"## {name}" in manual
        for action in parser._actions:
            assert not action.option_strings or any(o in manual for o in action.option_strings)


def test_doc_links_resolve():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
