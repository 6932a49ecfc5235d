"""Progress of long steps, on standard error. Silent until the command line turns it on."""

import logging
import sys
from collections.abc import Iterable

from tqdm import tqdm

log = logging.getLogger("fractile")


def track_progress[T](
    items: Iterable[T], description: str, total: int | None = None
) -> Iterable[T]:
    """Yield `items`, with a progress bar if logging is enabled and standard error is a terminal."""
    is_visible = log.isEnabledFor(logging.INFO) and sys.stderr.isatty()
    return tqdm(
        items, desc=description, total=total, disable=not is_visible, leave=False, delay=0.5
    )
