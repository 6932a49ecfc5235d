# amaranth: UnusedElaboratable=no
"""The AXI wrappers as top-level modules, each of which instantiates the module of core.v."""

from functools import singledispatch

from amaranth.hdl import ClockDomain, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In

from ...model.fixed_base import FixedPointModel
from ...model.monitor.fixed import FixedMonitor
from ..axi_lite import AxiLite
from ..axi_stream import AxiStream
from ..core import VerilogCore
from ..folder import Design
from ..monitor_axi import MonitorAxiLite


class _AxiTop(wiring.Component):
    """`wrapper` as one flat module, with AXI's clock `aclk` and active-low reset `aresetn`."""

    aclk: Signal
    aresetn: Signal

    def __init__(self, wrapper: AxiStream | AxiLite) -> None:
        self._wrapper = wrapper
        super().__init__({"aclk": In(1), "aresetn": In(1), **wrapper.signature.members})
        for name in wrapper.signature.members:
            setattr(self, name, getattr(wrapper, name))

    def elaborate(self, platform: object) -> Module:
        m = self._wrapper.elaborate(platform)
        m.domains.sync = domain = ClockDomain()
        m.d.comb += [domain.clk.eq(self.aclk), domain.rst.eq(~self.aresetn)]
        return m


def build_wrappers(design: Design, latency: int) -> dict[str, wiring.Component]:
    """Return the wrappers of a core with `latency` cycles, by the suffix of their module names."""

    def instantiate_core() -> VerilogCore:
        return VerilogCore(design.module_name, design.model, design.plan, latency)

    return {
        "axis": _AxiTop(AxiStream(instantiate_core())),
        "axil": _AxiTop(_build_lite_wrapper(design.model, instantiate_core(), streams=False)),
        "axi": _AxiTop(_build_lite_wrapper(design.model, instantiate_core(), streams=True)),
    }


@singledispatch
def _build_lite_wrapper(model: FixedPointModel, core: VerilogCore, streams: bool) -> AxiLite:
    return AxiLite(core, streams)


@_build_lite_wrapper.register
def _build_monitor_wrapper(model: FixedMonitor, core: VerilogCore, streams: bool) -> AxiLite:
    """Wrap a copy of the core, since the module of core.v has no ports for its state."""
    return MonitorAxiLite(model, core.plan, streams)
