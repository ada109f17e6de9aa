"""Progress of long jobs: a bar in a terminal or notebook, log records elsewhere."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

type ProgressCallback = Callable[[int, int], None]
"""Called with the completed and the total amount of work."""

DISPLAY_DELAY_SECONDS = 0.5
LOG_INTERVAL_SECONDS = 10

logger = logging.getLogger(__name__)


@contextmanager
def track_progress(description: str) -> Iterator[ProgressCallback]:
    """Yield a progress callback. A job shorter than DISPLAY_DELAY_SECONDS prints nothing and imports nothing."""
    start_time = last_log_time = time.monotonic()
    bar = None

    def report_progress(completed: int, total: int) -> None:
        nonlocal bar, last_log_time
        now = time.monotonic()
        if now - start_time < DISPLAY_DELAY_SECONDS:
            return
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            bar = Progress(console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter))
            bar.add_task(description, total=total)
            bar.start()
        bar.update(bar.task_ids[0], completed=completed)
        if bar.disable and now - last_log_time >= LOG_INTERVAL_SECONDS:
            last_log_time = now
            logger.info("%s: %d%%", description, 100 * completed // total)

    try:
        yield report_progress
    finally:
        if bar is not None and not bar.disable:
            bar.stop()
