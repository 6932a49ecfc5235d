"""The weight loader of a reloadable core. `weight_image` defines the images that it receives."""

from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value

from .ir.memory_layout import WORD_BITS
from .ir.parameter_store import WritePort
from .model_id import MODEL_ID_BITS, compute_model_id
from .signature import CorePorts
from .weight_image import CHECKSUM_POLYNOMIAL, ImageLayout


class LoaderOutputs(NamedTuple):
    """The signals by which the loader controls the rest of the core."""

    block_queries: Value
    write_port: WritePort


def add_loader(m: Module, core: CorePorts, layout: ImageLayout, drain_cycles: int) -> LoaderOutputs:
    """Add the logic behind the ports `load`, `load_last`, `loaded` and `identity` of `core`.

    The loader accepts no word until it has blocked queries for `drain_cycles` cycles, so that no
    query in flight sees new weights. To keep paths short, each word takes four cycles:

    1. Transfer: the word is registered.
    2. Check: it is compared with the signature, and enters the checksum.
    3. Decide: the write enable is registered, and the checksum is compared with 0.
    4. Commit: the word is written, and the state machine advances.
    """
    load_word = Signal(WORD_BITS, reset_less=True)
    load_word_is_last = Signal(reset_less=True)
    load_check = Signal()
    load_decide = Signal()
    load_commit = Signal()
    load_transfer = core.load.valid & core.load.ready
    m.d.sync += [
        load_check.eq(load_transfer),
        load_decide.eq(load_check),
        load_commit.eq(load_decide),
    ]
    with m.If(load_transfer):
        m.d.sync += [load_word.eq(core.load.payload), load_word_is_last.eq(core.load_last)]

    checksum = Signal(WORD_BITS, reset_less=True)
    checksum_valid = Signal(reset_less=True)
    signature_valid = Signal(reset_less=True)
    m.d.sync += [
        checksum_valid.eq(checksum == 0),
        signature_valid.eq(load_word == layout.signature),
    ]

    # The weight memories keep their contents through a reset, and so do these two registers.
    weights_valid = Signal(init=1, reset_less=True)
    model_id = Signal(MODEL_ID_BITS, init=compute_model_id(layout.initial_model), reset_less=True)
    m.d.comb += [core.loaded.eq(weights_valid), core.identity.eq(model_id)]

    # The checksum and the model ID follow the weights, at addresses that no memory decodes.
    model_id_address = layout.weight_word_count + 1
    load_address = Signal(range(model_id_address + 2))
    at_model_id = load_address == model_id_address

    with m.FSM(name="loader") as fsm:
        with m.State("AWAIT_SIGNATURE"):
            m.d.sync += load_address.eq(0)
            with m.If(load_commit & signature_valid):
                m.d.sync += weights_valid.eq(0)
            with m.If(load_commit & ~load_word_is_last):
                with m.If(signature_valid):
                    m.next = "RECEIVE"
                with m.Else():
                    m.next = "DISCARD"

        with m.State("RECEIVE"), m.If(load_commit):
            m.d.sync += load_address.eq(load_address + 1)
            with m.If(load_word_is_last):
                m.next = "AWAIT_SIGNATURE"
                with m.If(at_model_id & checksum_valid):
                    m.d.sync += [weights_valid.eq(1), model_id.eq(load_word)]
            with m.Elif(at_model_id):
                m.next = "DISCARD"

        # The image is for another core, or is too long.
        with m.State("DISCARD"), m.If(load_commit & load_word_is_last):
            m.next = "AWAIT_SIGNATURE"

    is_inside_image = ~fsm.ongoing("AWAIT_SIGNATURE")
    with m.If(load_check):
        m.d.sync += checksum.eq(Mux(is_inside_image, _update_checksum(checksum, load_word), 0))
    load_write_enable = Signal(reset_less=True)
    m.d.sync += load_write_enable.eq(load_decide & fsm.ongoing("RECEIVE"))

    block_queries = Signal()
    is_loading = core.load.valid | load_check | load_decide | load_commit | is_inside_image
    m.d.sync += block_queries.eq(is_loading | ~weights_valid)
    is_drained = _add_drain_timer(m, block_queries, drain_cycles)
    is_busy = load_transfer | load_check | load_decide
    m.d.sync += core.load.ready.eq(core.load.valid & is_drained & ~is_busy)
    return LoaderOutputs(block_queries, WritePort(load_write_enable, load_address, load_word))


def _add_drain_timer(m: Module, block_queries: Value, drain_cycles: int) -> Value:
    """Return whether `block_queries` has been high for `drain_cycles` cycles or more."""
    blocked_cycles = Signal(range(drain_cycles + 1))
    increment = blocked_cycles != drain_cycles
    m.d.sync += blocked_cycles.eq(Mux(block_queries, blocked_cycles + increment, 0))
    return block_queries & (blocked_cycles == drain_cycles)


def _update_checksum(checksum: Value, word: Value) -> Value:
    """Return the next state of the register that `weight_image.compute_checksum` models."""
    feedback = Mux(checksum[-1], CHECKSUM_POLYNOMIAL, 0)
    return Cat(Const(0, 1), checksum[:-1]) ^ feedback ^ word
