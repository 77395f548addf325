"""The progress bar of the commands that process many scans."""

import sys
from collections.abc import Callable, Iterable, Iterator


def track_progress[T](
    label: str, produce: Callable[[Callable[[int], None]], Iterable[T]], total: int | None = None
) -> Iterator[T]:
    """Yield the items of `produce(set_total)`, and show a progress bar on a terminal's stderr.

    Unless `total` is given, `produce` must call `set_total` once it knows the item count.
    """
    if not sys.stderr.isatty():
        yield from produce(lambda count: None)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as progress:
        task = progress.add_task(label if total else "Reading headers", total=total)
        for item in produce(lambda count: progress.update(task, description=label, total=count)):
            progress.advance(task)
            yield item
