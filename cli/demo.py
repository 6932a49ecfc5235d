"""Run an example application, and write its plots and their data."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile

from ..utils.errors import InputError

DEMOS = ("control", "equalizer", "tracking", "codec")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", choices=DEMOS, help="the application")
    parser.add_argument(
        "wav",
        metavar="WAV",
        nargs="?",
        help="for codec: the speech to encode (default: a synthetic voice)",
    )
    parser.add_argument(
        "-o", "--output", metavar="DIR", help="output directory (default: fractile-NAME)"
    )


def run_command(args: Namespace) -> None:
    if args.wav is not None and args.name != "codec":
        raise InputError(f"only the codec demo takes a file, and this is the {args.name} demo")
    if args.wav is not None and not Path(args.wav).is_file():
        raise InputError(f"there is no file {args.wav!r}")
    output_directory = Path(args.output or f"fractile-{args.name}")
    _create_writable_directory(output_directory)
    recordings = [] if args.wav is None else [Path(args.wav)]
    import_module(f"..apps.{args.name}.demo", __package__).run(output_directory, *recordings)


def _create_writable_directory(directory: Path) -> None:
    """Create `directory`, and fail before the demo's long run if it is read-only."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"cannot write into {str(directory)!r}: it is not a directory")
    directory.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=directory).close()
