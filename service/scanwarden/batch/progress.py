"""The interface through which batch operations report their progress."""

from collections.abc import Callable, Iterable
from typing import Protocol


class ProgressTracker(Protocol):
    """Yields the items of `produce(set_total)`, and displays their count under `label`."""

    def __call__[T](
        self, label: str, produce: Callable[[Callable[[int], None]], Iterable[T]], total: int = ...
    ) -> Iterable[T]: ...
