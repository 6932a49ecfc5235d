"""Static timing analysis of a routed design, from the SDF file that nextpnr writes.

nextpnr omits or understates the delays of some cells, so its own maximum clock is not a bound.
A toolchain corrects those cells in a `TimingGraph`, and `analyze_timing` repeats the analysis
with nextpnr's routing delays. All delays are in nanoseconds.
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, Self

from ...utils.errors import CheckError

_DELAY = r"\((-?[\d.]+):[^:]+:(-?[\d.]+)\)"  # (minimum:typical:maximum), in picoseconds
_SDF_STATEMENT = re.compile(r"^ *\((CELLTYPE|INSTANCE|INTERCONNECT|IOPATH|SETUPHOLD) (.*)\)$", re.M)
_ARC_ARGUMENTS = re.compile(rf"(\S+) (\S+) {_DELAY} {_DELAY}")
_CHECK_ARGUMENTS = re.compile(rf"\(\w+ (\S+)\) \(\w+ (\S+)\) {_DELAY} {_DELAY}")


class Pin(NamedTuple):
    """A port of a cell."""

    cell: str
    port: str

    def __str__(self) -> str:
        return f"{self.cell}.{self.port}"


class Delay(NamedTuple):
    """The range of an arc's delay."""

    min_ns: float
    max_ns: float


class TimingCheck(NamedTuple):
    """The setup and hold times of an input, relative to the cell's `clock_port`."""

    clock_port: str
    setup_ns: float
    hold_ns: float


@dataclass
class Cell:
    """The timing of one cell.

    Attributes:
        cell_type: nextpnr's name for the primitive.
        inputs: The connected input ports.
        outputs: The connected output ports.
        arcs: The delay of each (input, output). An arc from a clock port is a clock-to-output.
        checks: The check of each registered input.
    """

    cell_type: str = ""
    inputs: set[str] = field(default_factory=set)
    outputs: set[str] = field(default_factory=set)
    arcs: dict[tuple[str, str], Delay] = field(default_factory=dict)
    checks: dict[str, TimingCheck] = field(default_factory=dict)


@dataclass
class TimingGraph:
    """The cells by name, and the driver and routing delay of each input pin."""

    cells: dict[str, Cell]
    routes: dict[Pin, tuple[Pin, Delay]]

    @classmethod
    def from_sdf(cls, text: str) -> Self:
        """Parse nextpnr's SDF, which has one statement on each line."""
        cells: dict[str, Cell] = defaultdict(Cell)
        routes = {}
        cell, cell_type = Cell(), ""
        for keyword, arguments in _SDF_STATEMENT.findall(text.replace("\\", "")):
            if keyword == "CELLTYPE":
                cell_type = arguments.strip('"')
            elif keyword == "INSTANCE":
                cell = cells[arguments]
                cell.cell_type = cell_type
            elif keyword == "SETUPHOLD":
                port, clock_port, delays = _parse_arguments(_CHECK_ARGUMENTS, arguments)
                _, setup_ns, _, hold_ns = delays
                cell.checks[port] = TimingCheck(clock_port, setup_ns, hold_ns)
            else:
                source, sink, delays = _parse_arguments(_ARC_ARGUMENTS, arguments)
                delay = Delay(min(delays), max(delays))
                if keyword == "IOPATH":
                    cell.arcs[source, sink] = delay
                else:
                    driver, load = Pin(*source.rsplit("/", 1)), Pin(*sink.rsplit("/", 1))
                    cells[driver.cell].outputs.add(driver.port)
                    cells[load.cell].inputs.add(load.port)
                    routes[load] = driver, delay
        return cls(dict(cells), routes)


@dataclass(frozen=True)
class DomainTiming:
    """The timing of the paths that start and end in one clock domain.

    Attributes:
        endpoint_count: The number of registered inputs that those paths reach.
        fmax_mhz: The highest clock at which every setup time is met.
        critical_path: The slowest path, with the arrival time at each pin.
        hold_violations: The pins whose hold time is not met.
    """

    endpoint_count: int
    fmax_mhz: float
    critical_path: str
    hold_violations: list[str]


class _Arrival(NamedTuple):
    earliest_ns: float
    latest_ns: float
    previous: Pin | None  # on the latest path


def is_clock_port(port: str) -> bool:
    """Return whether `port` is a clock, such as CLK, CLKA or RCLK, and not a clock enable."""
    return "CLK" in port and not port.endswith("CLKE")


def analyze_timing(graph: TimingGraph) -> list[DomainTiming]:
    """Return the timing of each clock domain, the one with the most endpoints first.

    A domain is the registers whose clock pins have the same driver. Paths between domains are
    not timed, since the top level synchronises them. Raises CheckError on a combinational loop.
    """
    fanin: dict[Pin, list[tuple[Pin, Delay]]] = defaultdict(list)
    launches: dict[Pin, dict[Pin, _Arrival]] = defaultdict(dict)  # by clock driver, then output
    for load, route in graph.routes.items():
        fanin[load].append(route)
    for name, cell in graph.cells.items():
        for (source, sink), delay in cell.arcs.items():
            if not is_clock_port(source):
                fanin[Pin(name, sink)].append((Pin(name, source), delay))
            elif Pin(name, source) in graph.routes:
                clock_driver, clock_delay = graph.routes[Pin(name, source)]
                launches[clock_driver][Pin(name, sink)] = _Arrival(
                    clock_delay.max_ns + delay.min_ns, clock_delay.max_ns + delay.max_ns, None
                )
    predecessors = {pin: [source for source, _ in arcs] for pin, arcs in fanin.items()}
    try:
        order = list(TopologicalSorter(predecessors).static_order())
    except CycleError as error:
        raise CheckError(f"the design has a combinational loop at {error.args[1][0]}") from error
    domains = []
    for clock_driver, arrivals in launches.items():
        _propagate_arrivals(arrivals, order, fanin)
        if domain := _check_endpoints(graph, clock_driver, arrivals):
            domains.append(domain)
    return sorted(domains, key=lambda domain: -domain.endpoint_count)


def _parse_arguments(pattern: re.Pattern[str], arguments: str) -> tuple[str, str, list[float]]:
    """Return the two names of an SDF statement, and its four delays in nanoseconds."""
    match = pattern.fullmatch(arguments)
    if match is None:
        raise CheckError(f"cannot parse {arguments!r} in nextpnr's SDF file")
    first_name, second_name, *picoseconds = match.groups()
    return first_name, second_name, [float(value) / 1000 for value in picoseconds]


def _propagate_arrivals(
    arrivals: dict[Pin, _Arrival], order: list[Pin], fanin: dict[Pin, list[tuple[Pin, Delay]]]
) -> None:
    """Extend `arrivals` from the register outputs to every pin that they reach."""
    for pin in order:
        candidates = [
            _Arrival(arrival.earliest_ns + delay.min_ns, arrival.latest_ns + delay.max_ns, source)
            for source, delay in fanin.get(pin, ())
            if (arrival := arrivals.get(source))
        ]
        if pin in arrivals:
            candidates.append(arrivals[pin])
        if candidates:
            latest = max(candidates, key=lambda candidate: candidate.latest_ns)
            earliest_ns = min(candidate.earliest_ns for candidate in candidates)
            arrivals[pin] = latest._replace(earliest_ns=earliest_ns)


def _check_endpoints(
    graph: TimingGraph, clock_driver: Pin, arrivals: dict[Pin, _Arrival]
) -> DomainTiming | None:
    """Return the timing of the domain of `clock_driver`, or None if no path ends in it."""
    periods_ns = {}
    hold_violations = []
    for pin, arrival in arrivals.items():
        check = graph.cells[pin.cell].checks.get(pin.port)
        if check is None:
            continue
        clock_route = graph.routes.get(Pin(pin.cell, check.clock_port))
        if clock_route is None or clock_route[0] != clock_driver:
            continue
        capture_ns = clock_route[1].max_ns
        periods_ns[pin] = arrival.latest_ns + check.setup_ns - capture_ns
        if arrival.earliest_ns < capture_ns + check.hold_ns:
            hold_violations.append(str(pin))
    if not periods_ns:
        return None
    endpoint = max(periods_ns, key=periods_ns.__getitem__)
    critical_path = _format_path(endpoint, arrivals, periods_ns[endpoint])
    return DomainTiming(
        len(periods_ns), 1000 / periods_ns[endpoint], critical_path, hold_violations
    )


def _format_path(endpoint: Pin, arrivals: dict[Pin, _Arrival], period_ns: float) -> str:
    lines = []
    pin: Pin | None = endpoint
    while pin is not None:
        lines.append(f"{arrivals[pin].latest_ns:7.2f} ns  {pin}")
        pin = arrivals[pin].previous
    heading = f"Critical path with corrected cell delays: a period of {period_ns:.2f} ns"
    return "\n".join([heading, *reversed(lines)])
