"""The interface of a PLL: the clocks that it can generate, and its primitive."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from amaranth.hdl import IOValue, Module, Value

type PllSetting = dict[str, int]  # the primitive's divider parameters; empty to bypass the PLL

MIN_CLOCK_MHZ = 10  # the serial link oversamples the line, and is not tested at a slower clock


@dataclass(frozen=True)
class PllPorts:
    """The nets around a PLL.

    `oscillator` is the buffered oscillator, and `clock` is the PLL's output. A PLL that replaces
    the input buffer reads `pad` and drives `oscillator`; `pad` is None for any other.
    """

    oscillator_mhz: float
    pad: IOValue | None
    oscillator: Value
    clock: Value


@dataclass(frozen=True)
class Pll:
    """The base class, which is also a board without a PLL: the oscillator is its only clock."""

    max_clock_mhz: ClassVar[float] = 250
    replaces_input_buffer: ClassVar[bool] = False

    def list_settings(self, oscillator_mhz: float) -> dict[float, PllSetting]:
        """Return the setting with the least jitter for each clock in MHz, in increasing order."""
        settings: dict[float, PllSetting] = {}
        for clock_mhz, setting in self.enumerate_settings(oscillator_mhz):
            if MIN_CLOCK_MHZ <= clock_mhz <= self.max_clock_mhz:
                settings.setdefault(round(clock_mhz, 6), setting)
        if oscillator_mhz <= self.max_clock_mhz:
            settings.setdefault(oscillator_mhz, {})
        return dict(sorted(settings.items()))

    def enumerate_settings(self, oscillator_mhz: float) -> Iterator[tuple[float, PllSetting]]:
        """Yield every legal (clock in MHz, setting), in order of increasing input divider."""
        yield from ()

    def instantiate(self, m: Module, setting: PllSetting, ports: PllPorts) -> Value:
        """Add the primitive to `m`, and return its lock signal."""
        raise NotImplementedError


def to_instance_parameters(setting: PllSetting) -> list[tuple[str, str, int]]:
    """Return `setting` as positional arguments of `amaranth.hdl.Instance`."""
    return [("p", name, value) for name, value in setting.items()]
