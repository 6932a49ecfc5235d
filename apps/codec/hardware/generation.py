"""Generates and verifies the encoder and the decoder in Verilog. Each fits the iCEBreaker."""

from dataclasses import replace

import numpy as np

from ....boards.catalog import find_board
from ....flow.stream_modules import StreamModule, export_verified_modules
from ....hw.plan import Plan
from ....hw.planning.planner import choose_plan
from ....utils.arrays import Ints
from ....utils.atomic import PathLike
from ....utils.errors import CheckError
from ..adaptive.parameters import Coder
from ..codec import Codec
from ..stream import FULL_SCALE, SAMPLE_BITS
from ..synthetic_speech import SPEECH_SAMPLE_RATE, synthesize_speech
from .processor import VectorProcessor

CLOCK_MHZ = 24
_BOARD = "icebreaker"
_COCOTB_SAMPLE_COUNT = 24  # Icarus simulates about five samples per second
_CYCLES_PER_QUERY = 36  # the core can be slow: the program takes most of each sample's cycles
_PROCESSOR_RESOURCES = {"luts": 1500, "flipflops": 500, "dsps": 4, "brams": 22}
_ONSET_SAMPLES = 800  # the test signal skips the quiet start of the first syllable
_SQUARE_WAVE_HALF_PERIOD = 8  # samples


def generate_hardware(
    codec: Codec,
    bits: int,
    output_directory: PathLike,
    route: bool = False,
    sample_count: int = 2000,
) -> dict[str, dict[str, float]]:
    """Write encoder.v, decoder.v and report.json, and return the report.

    Parameters
    ----------
    codec : Codec
        A codec of the adaptive scheme.
    bits : int
        The bits per sample, 2 to 5.
    output_directory : path
        Written only if both modules match the software in simulation.
    route : bool
        Also place and route both modules, and report their area and maximum clock frequency.
    sample_count : int
        The length of the simulated test signal.

    Raises
    ------
    InputError
        If `codec` has the paper's scheme, or `bits` is unsupported.
    CheckError
        If a module differs from the software, or is too slow for the codec's sample rate.
    """
    coder = codec.get_coder(bits)
    plan = _choose_core_plan(coder)
    encoder = VectorProcessor(coder, plan, is_encoder=True)
    decoder = VectorProcessor(coder, plan, is_encoder=False)
    max_sample_rate = CLOCK_MHZ * 1e6 / encoder.cycles_per_sample
    if codec.sample_rate > max_sample_rate:
        raise CheckError(
            f"the hardware encodes {max_sample_rate:,.0f} samples per second at {CLOCK_MHZ} MHz, "
            f"but the codec's sample rate is {codec.sample_rate:,} Hz"
        )
    signal = _make_test_signal(sample_count)
    codes = codec.stream(bits).encode(signal)
    decoded = codec.stream(bits).decode(codes)
    modules = [
        _describe_module("encoder", encoder, signal, codes),
        _describe_module("decoder", decoder, codes, decoded),
    ]
    return export_verified_modules(output_directory, modules, plan, codec.sample_rate, route)


def _choose_core_plan(coder: Coder) -> Plan:
    """Plan the network's core within the resources that the processor leaves free."""
    device = find_board(_BOARD).device
    remaining = {name: getattr(device, name) - used for name, used in _PROCESSOR_RESOURCES.items()}
    query_rate = CLOCK_MHZ * 1e6 / _CYCLES_PER_QUERY
    return choose_plan(coder.network, replace(device, **remaining), query_rate, [CLOCK_MHZ])


def _make_test_signal(sample_count: int) -> Ints:
    """Return speech whose last fifth is a full-scale square wave, which exercises saturation."""
    signal = synthesize_speech(1 + sample_count / SPEECH_SAMPLE_RATE)[
        _ONSET_SAMPLES : _ONSET_SAMPLES + sample_count
    ]
    is_high = np.arange(sample_count // 5) // _SQUARE_WAVE_HALF_PERIOD % 2
    signal[sample_count - len(is_high) :] = np.where(is_high, FULL_SCALE - 1, -FULL_SCALE)
    return signal


def _describe_module(
    name: str, processor: VectorProcessor, inputs: Ints, expected_outputs: Ints
) -> StreamModule:
    modulus = 1 << SAMPLE_BITS  # ports carry negative samples in two's complement
    timeout_cycles = 2 * processor.cycles_per_sample
    return StreamModule(
        name,
        processor,
        (inputs % modulus).tolist(),
        (expected_outputs % modulus).tolist(),
        timeout_cycles,
        _COCOTB_SAMPLE_COUNT,
    )
