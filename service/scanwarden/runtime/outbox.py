"""Sends the outbox's deliveries at least once, retrying while a destination is unavailable."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from sqlalchemy.orm import Session

from scanwarden.errors import PeerRefusalError
from scanwarden.pipeline.reporting import describe_failure
from scanwarden.runtime.metrics import Metrics
from scanwarden.schemas.alert import DeliveryState
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.deliveries import get_next_delivery, retry_waiting_deliveries
from scanwarden.storage.tables import DeliveryRow
from scanwarden.utils.logs import log

# Takes a delivery's content, and returns its new state or raises.
Sender = Callable[[str], DeliveryState]
_FIRST_RETRY_SECONDS = 2
_MAX_ATTEMPTS_IF_REFUSED = 3


class Outbox:
    """Sends with one thread per destination, so that an unavailable one delays no other."""

    def __init__(
        self,
        data: DataDirectory,
        senders: Mapping[str, Sender],
        max_retry_seconds: float,
        metrics: Metrics,
    ) -> None:
        self._data, self._senders, self._metrics = data, senders, metrics
        self._max_retry_seconds = max_retry_seconds
        self._threads = ThreadPoolExecutor(len(senders) or 1, thread_name_prefix="outbox")
        self._sending: dict[str, tuple[int, Future[DeliveryState]]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown()
        self._record_finished()

    def run_step(self) -> float:
        """Start the due deliveries without blocking. Return the seconds until the next is due."""
        self._record_finished()
        min_wait = math.inf
        with Session(self._data.database) as session:
            for name, send in self._senders.items():
                if name in self._sending or (row := get_next_delivery(session, name)) is None:
                    continue
                if (until_due := row.due_at - self._data.clock.now()) > 0:
                    min_wait = min(min_wait, until_due)
                    continue
                self._sending[name] = row.id, (future := self._threads.submit(send, row.content))
                future.add_done_callback(lambda _: self._data.spool.wake_event.set())
        return min_wait

    def _record_finished(self) -> None:
        for name, (delivery_id, future) in list(self._sending.items()):
            if not future.done():
                continue
            failure = f"{describe_failure(error)}." if (error := future.exception()) else None
            result = "failed" if failure else "delivered"
            with self._data.transaction() as session:
                if row := session.get(DeliveryRow, delivery_id):  # unless its patient was erased
                    row.attempts, row.failure = row.attempts + 1, failure
                    delay = _FIRST_RETRY_SECONDS * 2 ** min(row.attempts - 1, 20)
                    row.due_at = self._data.clock.now() + min(delay, self._max_retry_seconds)
                    if not failure:
                        row.state = result = future.result()
                        if row.attempts > 1:  # the destination has recovered
                            retry_waiting_deliveries(session, name)
                    elif _is_final_refusal(row, error):
                        row.state = result = DeliveryState.REFUSED
            del self._sending[name]
            self._metrics.deliveries.labels(name, result).inc()
            if failure:
                log.warning(
                    "delivery_failed", destination=name, delivery=delivery_id, cause=failure
                )
            # Wake the coordinator to group the alerts that waited for this destination.
            self._data.spool.wake_event.set()


def _is_final_refusal(row: DeliveryRow, error: BaseException | None) -> bool:
    is_last = row.state == DeliveryState.WAITING and row.attempts >= _MAX_ATTEMPTS_IF_REFUSED
    return is_last and isinstance(error, PeerRefusalError)
