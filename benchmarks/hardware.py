"""Builds Fractile's cores and its FPGA peers with the same tools, and compares loss, area and rate.

    python benchmarks/hardware.py DATA_DIR [-o DIR] [--stop-at STEP] [--only PATTERN ...] [--list]

Each row's result is cached in DIR for its last step, so a second run builds only the missing rows.
The peers need the `benchmarks` extra, and have no estimate.
"""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from joblib import Memory
from matplotlib.ticker import LogLocator

from fractile.apps.figures import create_figure, save_figure
from fractile.boards.build import Build
from fractile.boards.catalog import find_board
from fractile.boards.measure import measure
from fractile.flow.timing_closure import build_top_level
from fractile.hw.folder import read_design
from fractile.hw.planning.estimate import LUTS_PER_BRAM, LUTS_PER_DSP, estimate_resources
from fractile.model.metrics import LEVELS, compute_coverage, compute_pinball_loss
from fractile.utils.tools import run_yosys

STEPS = ("estimate", "synthesis", "route")
RESOURCES = ("luts", "flipflops", "dsps", "brams")
SETS = ("power", "protein", "kin8nm", "concrete", "energy", "naval", "wine", "yacht")

# The reference figures of the boosted trees: the test loss, and the synthesised LUTs at which they
# were tuned. A row of the trees that has been built replaces its figures.
TREE_POINTS = {
    "power": {"small": (1.036, 884), "medium": (0.957, 2147), "large": (0.881, 5062)},
    "protein": {"small": (1.232, 984), "medium": (1.122, 2371), "large": (1.078, 5368)},
    "kin8nm": {"small": (0.0382, 950), "medium": (0.0340, 2093), "large": (0.0312, 4977)},
    "concrete": {"small": (1.440, 949), "medium": (1.312, 2176), "large": (1.217, 4541)},
}
TREE_SYNTHESIS_COUNT = 3  # each synthesis corrects the rough area that selects the next model
TREE_SIZE_TOLERANCE = 1.03
AREA_RATIO, LINK_LUTS = 2 / 3, 150  # Fractile's limit is this part of the trees' size, plus a link

# The hidden sizes, weight fraction bits and L1 penalty of each 19-level perceptron, and its
# reference figures: the test loss and the routed LUTs. Fractile's limit is just under those LUTs.
PERCEPTRONS = {
    ("power", "small"): (((16, 8), 4, 2e-5), 1.164, 2128),
    ("power", "large"): (((32, 16), 3, 5e-6), 1.119, 4365),
    ("concrete", "small"): (((16, 8), 4, 2e-5), 1.541, 4977),
    ("protein", "small"): (((16, 8), 4, 2e-5), 1.244, 7150),
}

# The resource that each synthesised cell takes, and how many. Other cells take none.
CELL_COSTS = {
    "LUT4": ("luts", 1),
    "CCU2C": ("luts", 2),
    "TRELLIS_DPR16X4": ("luts", 6),
    "TRELLIS_FF": ("flipflops", 1),
    "MULT18X18D": ("dsps", 1),
    "DP16KD": ("brams", 1),
    "SB_LUT4": ("luts", 1),
    "SB_DFF": ("flipflops", 1),
    "SB_MAC16": ("dsps", 1),
    "SB_RAM40": ("brams", 1),
}


@dataclass(frozen=True)
class Job:
    """The arguments of one measurement. `step` is the last of `STEPS` to perform."""

    data_directory: Path
    work_directory: Path
    step: str
    tree_setting_count: int

    def read_rows(self, split):
        """Return the inputs, the target and the target's name. The target is the last column."""
        path = self.data_directory / f"{split}.csv"
        with path.open() as file:
            target = file.readline().strip().split(",")[-1]
        values = np.loadtxt(path, delimiter=",", skiprows=1)
        return values[:, :-1], values[:, -1], target


@dataclass(frozen=True)
class Row:
    """One design. `peer_name` names the row of the peer that a Fractile row is compared with."""

    name: str
    kind: str
    measure: Callable[[Job], dict]
    peer_name: str | None = None

    @property
    def set_name(self):
        return self.name.split("-")[0]


def list_rows():
    def create_row(name, options, peer_name=None, kind="Fractile"):
        return Row(name, kind, partial(measure_fractile, options=options), peer_name)

    rows = []
    for name, sizes in TREE_POINTS.items():
        for size, (_, luts) in sizes.items():
            peer_name = f"{name}-trees-{size}"
            rows.append(Row(peer_name, "boosted trees", partial(measure_trees, max_luts=luts)))
            if size != "small":
                options = f"--max-luts {int(AREA_RATIO * luts) + LINK_LUTS} --rate 250M"
                rows.append(create_row(f"{name}-{size}", f"{options} --no-novelty", peer_name))
    rows += [create_row(f"{name}-default", "") for name in SETS]
    for (name, size), (shape, _, luts) in PERCEPTRONS.items():
        peer_name = f"{name}-perceptron-{size}"
        options = f"--max-luts {luts // 100 * 100} --rate 200M --no-novelty"
        options += f" --quantiles {format_levels()}"
        rows += [
            Row(peer_name, "perceptron, 19 levels", partial(measure_perceptron, shape=shape)),
            create_row(f"{name}-levels-{size}", options, peer_name, "Fractile, 19 levels"),
        ]
    return [
        *rows,
        create_row("power-lanes", "--max-luts 14000 --rate 2G", kind="Fractile, lanes"),
        create_row("power-icebreaker", "--board icebreaker --rate 40M", kind="Fractile, iCE40"),
    ]


def list_reference_results():
    """Return the reference figures of the peers, by the name of their row."""
    figures = {
        f"{name}-trees-{size}": point
        for name, sizes in TREE_POINTS.items()
        for size, point in sizes.items()
    }
    figures |= {f"{name}-perceptron-{size}": each[1:] for (name, size), each in PERCEPTRONS.items()}
    return {
        name: dict.fromkeys(RESOURCES, 0) | {"loss": loss, "luts": luts}
        for name, (loss, luts) in figures.items()
    }


def format_levels():
    return ",".join(f"{level:.2f}" for level in LEVELS)


def compute_scores(y, quantiles):
    return {
        "loss": compute_pinball_loss(y, quantiles),
        "covered": [compute_coverage(y, quantiles, mass) for mass in (0.5, 0.9)],
        "crossed": float((np.diff(quantiles, axis=1) < 0).any(axis=1).mean()),
    }


def read_cell_counts(directory):
    """Return the resources in the cells.json that Yosys wrote."""
    statistics = json.loads((directory / "cells.json").read_text())
    resources = dict.fromkeys(RESOURCES, 0)
    for cell_type, count in statistics["design"]["num_cells_by_type"].items():
        for prefix, (resource, cost) in CELL_COSTS.items():
            resources[resource] += cost * count * cell_type.startswith(prefix)
    return resources


def measure_fractile(job, options):
    X, y, target = job.read_rows("test")
    command = [sys.executable, "-m", "fractile.cli", "run", job.data_directory / "train.csv"]
    command += ["--target", target, "-o", job.work_directory, *options.split()]
    start_times = os.times()
    subprocess.run(command + ["--bitstream"] * (job.step == "route"), check=True, stdout=sys.stderr)
    cpu_seconds = sum(os.times()[:4]) - sum(start_times[:4])

    report = json.loads((job.work_directory / "report.json").read_text())
    design = read_design(job.work_directory)
    if job.step == "synthesis":
        top = build_top_level(design, find_board(report["board"]))
        verilog = (job.work_directory / "core.v").read_text()
        build = Build(top, verilog, job.work_directory / "synthesis").run_synthesis()
        report |= read_cell_counts(build.work_directory)
    estimate = estimate_resources(design.model, design.plan).area
    return compute_scores(y, design.model.predict(X, LEVELS)) | {
        "settings": f"`{options.replace(format_levels(), '0.05,…,0.95')}`" if options else "",
        "estimate": estimate + report["by_stage"]["serial link"],
        "rate": report["queries_per_second"],
        "cpu_seconds": cpu_seconds,
        **{key: report[key] for key in (*RESOURCES, "latency_ns")},
    }


def synthesize_peer(verilog, directory):
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "core.v").write_text(verilog)
    script = "read_verilog core.v; synth_ecp5 -nowidelut -top peer\ntee -q -o cells.json stat -json"
    run_yosys(script, directory)
    return read_cell_counts(directory)


def route_peer(verilog, directory, input_bits, output_bits):
    """Return the routed resources and rate, without the harness."""
    routed = measure(verilog, "peer", clock_mhz=250, work_directory=directory)
    return {
        "luts": routed.luts - output_bits,
        "flipflops": routed.flipflops - input_bits - 2 * output_bits,
        "dsps": routed.dsps,
        "brams": routed.brams,
        "rate": routed.fmax_mhz * 1e6,
    }


def measure_peer(job, logic, verilog):
    if job.step == "synthesis":
        return synthesize_peer(verilog, job.work_directory)
    input_bits, output_bits = (int(np.sum(kifs)) for kifs in (logic.inp_kifs, logic.out_kifs))
    return route_peer(verilog, job.work_directory, input_bits, output_bits)


def measure_trees(job, max_luts):
    from boosted_trees import TreePeer, search_settings

    X, y, _ = job.read_rows("train")
    search = Memory(job.work_directory.parent / "search", verbose=0).cache(search_settings)
    trials = search(X, y, job.tree_setting_count, 2 * max_luts)
    max_rough_luts, within = max_luts, []
    for _ in range(TREE_SYNTHESIS_COUNT):
        peer = TreePeer.from_trials(trials, max_rough_luts, X, y)
        luts = compute_area(synthesize_peer(peer.generate_verilog(), job.work_directory))
        within.append((luts <= TREE_SIZE_TOLERANCE * max_luts, -abs(luts - max_luts), peer))
        if abs(luts / max_luts - 1) <= TREE_SIZE_TOLERANCE - 1:
            break
        max_rough_luts = peer.rough_luts * max_luts / luts
    *_, peer = max(within, key=lambda entry: entry[:2])

    test_X, test_y, _ = job.read_rows("test")
    settings = peer.model.settings
    return (
        compute_scores(test_y, peer.predict(test_X, X, y))
        | measure_peer(job, peer.model.trace_logic(), peer.generate_verilog())
        | {
            "settings": f"{len(peer.model.trees)} trees of up to {settings.max_leaves} leaves, "
            f"{settings.input_bits}-bit inputs"
        }
    )


def measure_perceptron(job, shape):
    from perceptron import Perceptron

    hidden_sizes, weight_fraction_bits, l1_penalty = shape
    perceptron = Perceptron(hidden_sizes, weight_fraction_bits, False, l1_penalty)
    perceptron.fit(*job.read_rows("train")[:2])
    X, y, _ = job.read_rows("test")
    return (
        compute_scores(y, perceptron.predict(X))
        | measure_peer(job, perceptron.trace_logic(), perceptron.generate_verilog())
        | {"settings": str(perceptron)}
    )


def compute_area(result):
    return result["luts"] + LUTS_PER_DSP * result["dsps"] + LUTS_PER_BRAM * result["brams"]


def format_table(rows, results):
    """Return a Markdown table of `rows`, and the summary of the comparison with the trees."""
    lines = [
        "| Row | Design | Settings | Loss | ÷ peer's | 50% and 90% cover | Crossed | LUTs "
        "| Flip-flops | DSPs | BRAMs | Area | Estimate | Latency, ns | Million rows/s |",
        "|---" * 15 + "|",
    ]
    tree_ratios = []
    for row in rows:
        result, peer = results[row.name], results.get(row.peer_name)
        area, loss_ratio = compute_area(result), peer and result["loss"] / peer["loss"]
        if peer and "-trees-" in row.peer_name:
            tree_ratios.append(loss_ratio)
        cells = [
            row.name,
            row.kind,
            result["settings"],
            f"{result['loss']:.4g}",
            f"{loss_ratio:.2f}" if peer else "",
            ", ".join(f"{fraction:.0%}" for fraction in result["covered"]),
            f"{result['crossed']:.0%}",
            *(f"{result[resource]:,}" for resource in RESOURCES),
            f"{area:,}",
            f"{result['estimate'] / area - 1:+.0%}" if "estimate" in result else "",
            f"{result['latency_ns']:,.0f}" if "latency_ns" in result else "",
            f"{result['rate'] / 1e6:.4g}" if "rate" in result else "",
        ]
        lines.append("| " + " | ".join(cells) + " |")
    if tree_ratios:
        lines.append(
            f"\nLoss ÷ the trees' at {len(tree_ratios)} points: geometric mean "
            f"{geometric_mean(tree_ratios):.3f}, maximum {max(tree_ratios):.3f}."
        )
    return "\n".join(lines)


def plot_results(rows, results, output_directory):
    """Draw loss against area for the single-level designs on each of the trees' sets."""
    chart, panels = create_figure(2, len(TREE_POINTS) // 2)
    for name, axes in zip(TREE_POINTS, panels, strict=True):
        for kind, style in (("Fractile", "o-"), ("boosted trees", "x--")):
            series = [results[row.name] for row in rows if (row.set_name, row.kind) == (name, kind)]
            series.sort(key=compute_area)
            losses = [result["loss"] for result in series]
            axes.plot(list(map(compute_area, series)), losses, style, label=kind)
        axes.set(xscale="log", xlabel="area, in LUTs", ylabel=f"pinball loss on {name}")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:,.0f}")
        axes.minorticks_off()
    panels[0].legend()
    save_figure(chart, output_directory, "hardware", results)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", metavar="DATA_DIR", type=Path, help="holds uci/SET/train.csv")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/hardware"))
    parser.add_argument("--stop-at", choices=STEPS, default="route", help="the last step")
    parser.add_argument(
        "--only", metavar="PATTERN", nargs="*", default=["*"], help="rows to build, as 'power-*'"
    )
    parser.add_argument("--list", action="store_true", help="print the rows' names, and exit")
    parser.add_argument("--tree-settings", type=int, default=150, help="settings to search")
    return parser.parse_args()


def main():
    args, rows = parse_arguments(), list_rows()
    if args.list:
        print(*(row.name for row in rows), sep="\n")
        return 0
    output_directory = args.output / args.stop_at
    output_directory.mkdir(parents=True, exist_ok=True)
    results, failed_names = {}, []
    for row in rows:
        result_path = output_directory / f"{row.name}.json"
        is_selected = any(fnmatch(row.name, pattern) for pattern in args.only)
        is_measurable = args.stop_at != "estimate" or row.kind.startswith("Fractile")
        if is_selected and is_measurable and not result_path.exists():
            data_directory = args.data / "uci" / row.set_name
            job = Job(data_directory, output_directory / row.name, args.stop_at, args.tree_settings)
            try:
                result_path.write_text(json.dumps(row.measure(job)))
            except subprocess.CalledProcessError:
                failed_names.append(row.name)
        if result_path.exists():
            results[row.name] = json.loads(result_path.read_text())
    measured_rows = [row for row in rows if row.name in results]
    results = list_reference_results() | results
    print(format_table(measured_rows, results))
    if failed_names:
        print("\nFailed:", ", ".join(failed_names))
    plot_results([row for row in rows if row.name in results], results, output_directory)
    return 1 if failed_names else 0


if __name__ == "__main__":
    sys.exit(main())
