"""Compress speech or other waveforms to 2 to 5 bits per sample."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Callable

from ..utils.atomic import check_output_path
from ..utils.errors import InputError
from .arguments import parse_non_negative_integer, parse_number, parse_positive_integer

_CODEC_HELP = "a codec file from `fractile codec train`"
_TRAINING_SETTINGS = ("neurons", "seed", "context", "lvq_rate")
_PAPER_ONLY_SETTINGS = {"context", "lvq_rate"}


def add_arguments(parser: ArgumentParser) -> None:
    subparsers = parser.add_subparsers(metavar="STEP", required=True)

    def add_step(name: str, function: Callable[[Namespace], None], output: str) -> ArgumentParser:
        step = subparsers.add_parser(name, help=function.__doc__, description=function.__doc__)
        step.add_argument("-o", "--output", metavar=output, required=True, help="output path")
        step.add_argument(
            "-q",
            "--quiet",
            action="store_true",
            default=SUPPRESS,  # keeps a --quiet that precedes the step's name
            help="show warnings, but no progress",
        )
        step.set_defaults(run_step=function)
        return step

    _add_training_arguments(add_step("train", _train_codec, "CODEC"))

    encode = add_step("encode", _encode_recording, "CODED")
    encode.add_argument("source", metavar="WAV", help="the recording to encode")
    decode = add_step("decode", _decode_recording, "WAV")
    decode.add_argument("source", metavar="CODED", help="a file from `fractile codec encode`")
    for step in (encode, decode):
        step.add_argument("--codec", metavar="CODEC", required=True, help=_CODEC_HELP)

    generate = add_step("generate", _generate_hardware, "DIR")
    generate.add_argument("codec", metavar="CODEC", help=_CODEC_HELP)
    generate.add_argument(
        "--route", action="store_true", help="also place and route both modules, to measure them"
    )
    for step in (encode, generate):
        step.add_argument(
            "--bits", metavar="B", type=int, default=4, help="bits per sample, 2 to 5 (default: 4)"
        )


def _add_training_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "recordings", metavar="WAV", nargs="+", help="recordings similar to those to be encoded"
    )
    parser.add_argument(
        "--scheme",
        choices=["adaptive", "paper"],
        default="adaptive",
        help="coding scheme (default: %(default)s)",
    )
    parser.add_argument(
        "--neurons",
        metavar="N",
        type=parse_positive_integer,
        help="neuron count (default: 16, or 32 with --scheme paper)",
    )
    parser.add_argument(
        "--seed", metavar="S", type=parse_non_negative_integer, help="random seed (default: 0)"
    )
    parser.add_argument(
        "--context",
        metavar="N",
        type=parse_positive_integer,
        help="with --scheme paper: previous samples used as inputs (default: 1)",
    )
    parser.add_argument(
        "--lvq-rate",
        metavar="R",
        type=parse_number,
        help="with --scheme paper: adaptation rate; 0 disables adaptation (default: 0.001)",
    )


def run_command(args: Namespace) -> None:
    args.run_step(args)


def _train_codec(args: Namespace) -> None:
    """Train a codec on recordings."""
    from ..apps.codec import audio, training

    check_output_path(args.output, *args.recordings)
    settings = {
        name: value for name in _TRAINING_SETTINGS if (value := getattr(args, name)) is not None
    }
    if args.scheme != "paper" and settings.keys() & _PAPER_ONLY_SETTINGS:
        raise InputError("--context and --lvq-rate need --scheme paper")
    sample_rate, segments = (
        audio.read_common_sample_rate(args.recordings),
        audio.read_channel_blocks(args.recordings),
    )
    train = training.train_paper_codec if args.scheme == "paper" else training.train_adaptive_codec
    train(segments, sample_rate, **settings).save(args.output)


def _encode_recording(args: Namespace) -> None:
    """Encode a recording as a coded file."""
    from ..apps.codec.codec import Codec
    from ..apps.codec.coded_file import encode_file

    check_output_path(args.output, args.codec)
    encode_file(args.source, args.output, Codec.load(args.codec), args.bits)


def _decode_recording(args: Namespace) -> None:
    """Decode a coded file to a 16-bit WAV file."""
    from ..apps.codec.codec import Codec
    from ..apps.codec.coded_file import decode_file

    check_output_path(args.output, args.codec)
    decode_file(args.source, args.output, Codec.load(args.codec))


def _generate_hardware(args: Namespace) -> None:
    """Write an encoder and a decoder in Verilog for icebreaker, and verify them in cocotb."""
    from ..apps.codec.codec import Codec
    from ..apps.codec.hardware.generation import generate_hardware
    from ..flow.stream_modules import format_module_reports

    print(
        format_module_reports(
            generate_hardware(Codec.load(args.codec), args.bits, args.output, args.route)
        )
    )
