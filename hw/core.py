"""The core: the datapath of a fixed-point model, between a query stream and an answer stream."""

from functools import singledispatch

from amaranth.hdl import Cat, Module, Value

from ..model.adaptive.fixed import AdaptiveClassifier
from ..model.fixed_base import FixedPointModel
from ..model.monitor.fixed import FixedMonitor, has_state
from ..model.quantization.loadable import LoadableParameters
from ..utils.garbage_collection import pause_gc
from .adaptive.datapath import build_adaptive_datapath
from .device import FAMILIES
from .ir.datapath import Datapath
from .monitor.datapath import build_monitor_datapath
from .plan import Plan
from .reload import add_loader
from .signature import CoreInstance, CoreSignature
from .stages.model import build_model
from .stream import Pipeline
from .weight_image import ImageLayout, require_image_layout


@singledispatch
@pause_gc()
def build_datapath(model: FixedPointModel, plan: Plan) -> Datapath:
    """Schedule the arithmetic of `model` under `plan`, without flow control.

    Raises `InfeasibleScheduleError` if a loop does not fit into `plan.interval` cycles.
    """
    weights = LoadableParameters.from_model(model) if plan.reloadable else None
    hardware_model = weights.model if weights else model
    return Datapath(
        lambda schedule, query: build_model(schedule, hardware_model, query),
        model.query_fields,
        model.answer_fields,
        plan,
        weights,
    )


build_datapath.register(FixedMonitor, pause_gc()(build_monitor_datapath))
build_datapath.register(AdaptiveClassifier, pause_gc()(build_adaptive_datapath))


class Core(Pipeline):
    """Computes `model.evaluate` bit for bit, under any `plan`.

    The ports are those of `CoreSignature`. A transfer holds `plan.lanes` queries or answers, each
    with its first field in the lowest bits. The core accepts one transfer every `plan.interval`
    cycles.

    Attributes:
        latency: Clock cycles from the transfer of a query to the earliest transfer of its answer.
        image_layout: The layout of the weight memories, or None unless `plan.reloadable`.
    """

    def __init__(self, model: FixedPointModel, plan: Plan) -> None:
        self.model = model
        self.plan = plan
        self.datapath = self._schedule_datapath()
        self.image_layout: ImageLayout | None = None
        if plan.reloadable:
            memories = tuple(memory.layout for memory in self.datapath.weight_memories)
            self.image_layout = ImageLayout(model, memories)
        signature = CoreSignature.from_model(model, plan)
        super().__init__(
            self._add_datapath,
            signature,
            self.datapath.latency,
            plan.interval,
            FAMILIES[plan.family].has_lut_ram,
            self.datapath.enable,
        )

    @property
    def tables(self) -> dict[str, list[int]]:
        """The words of each ROM, by the name of its Verilog memory."""
        return self.datapath.get_tables()

    def build_image(self, model: FixedPointModel) -> list[int]:
        """Return the 32-bit words that load `model` through the `load` stream.

        Raises `InputError` if the core is not reloadable, or if `model` does not fit it.
        """
        return require_image_layout(self.image_layout).build_image(model)

    def _schedule_datapath(self) -> Datapath:
        return build_datapath(self.model, self.plan)

    def _add_datapath(self, m: Module, query: Value) -> Value:
        if has_state(self.model):  # its datapath must tell a query from an idle interval
            query = Cat(query, self.query_transfer)
        write_port = None
        if self.image_layout:
            self.block_queries, write_port = add_loader(m, self, self.image_layout, self.latency)
        return self.datapath.build(m, query, write_port)


class VerilogCore(CoreInstance):
    """Takes the place of a `Core` in a bus wrapper, by instantiating the module of its core.v.

    `latency` is that of the module `module_name`, in clock cycles.
    """

    def __init__(self, module_name: str, model: FixedPointModel, plan: Plan, latency: int) -> None:
        self.model = model
        self.plan = plan
        self.latency = latency
        super().__init__(module_name, CoreSignature.from_model(model, plan))


type AnyCore = Core | VerilogCore
