"""The entry point: runs a command, and turns each failure into one line and an exit status."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..utils.errors import CheckError, InputError
from .parser import build_parser

EXIT_CHECK_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130  # what a shell reports for SIGINT
EXIT_BROKEN_PIPE = 141  # what a shell reports for SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default that of the process, and return its exit status."""
    # Like Ctrl-C, SIGTERM unwinds the stack, which stops child processes and removes partial files.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        args = build_parser().parse_args(argv)
        with _log_to_stderr(logging.WARNING if args.quiet else logging.INFO):
            args.run_command(args)
        sys.stdout.flush()
    except InputError as error:
        return _report_failure(str(error), EXIT_BAD_INPUT)
    except CheckError as error:
        return _report_failure(str(error), EXIT_CHECK_FAILED)
    except BrokenPipeError:
        _discard_stdout()
        return EXIT_BROKEN_PIPE
    except OSError as error:
        return _report_failure(str(error).removeprefix(f"[Errno {error.errno}] "), EXIT_BAD_INPUT)
    except KeyboardInterrupt:
        return _report_failure("interrupted", EXIT_INTERRUPTED)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    return 0


class _RepeatedWarningFilter(logging.Filter):
    """Passes each warning once. Models repeat one for each batch, and `run` for each candidate."""

    def __init__(self) -> None:
        super().__init__()
        self._seen_messages: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        message = record.getMessage()
        is_new = message not in self._seen_messages
        self._seen_messages.add(message)
        return is_new


@contextmanager
def _log_to_stderr(level: int) -> Iterator[None]:
    """Write Fractile's log records of `level` and above to standard error within the block."""
    logger, handler = logging.getLogger("fractile"), logging.StreamHandler()
    handler.addFilter(_RepeatedWarningFilter())
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(level)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def _report_failure(message: str, exit_status: int) -> int:
    print("fractile:", " ".join(message.splitlines()), file=sys.stderr)
    try:
        sys.stdout.flush()
    except OSError:
        _discard_stdout()
    return exit_status


def _discard_stdout() -> None:
    """Redirect standard output to the null device, so that the flush at exit cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
