"""Fractile's two exception types. Each message is one line that names the cause."""


class InputError(ValueError):
    """Bad input or usage. The command line exits with status 2."""


class CheckError(RuntimeError):
    """A mismatch, missed timing or a design that does not fit. Exit status 1."""
