"""Collects the state of receiving, analysis and delivery, for the administrator."""

import shutil
from collections.abc import Iterator

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scanwarden.network.transfer import RefusalReason
from scanwarden.runtime.service import Service
from scanwarden.schemas.report import Verdict
from scanwarden.schemas.status import ServiceStatus
from scanwarden.storage.deliveries import (
    count_recent_refusals,
    list_backlogs,
    list_stranded_destinations,
)
from scanwarden.storage.senders import list_sender_activity
from scanwarden.storage.stacks import count_unfinished_stacks
from scanwarden.storage.tables import WorklistRow
from scanwarden.utils.times import format_time


def collect_status(service: Service) -> ServiceStatus:
    """Return the current status of `service`."""
    data, receivers = service.data, service.settings.receivers
    refusals = {str(cause): service.metrics.get_refusal_count(cause) for cause in RefusalReason}
    failed = select(func.count()).select_from(WorklistRow)
    with Session(data.database) as session:
        status = ServiceStatus(
            problems=[f"Not ready: {problem}." for problem in service.list_problems()],
            senders=list_sender_activity(session, data.clock),
            refused_objects={cause: count for cause, count in refusals.items() if count},
            unindexed_objects=data.spool.count_pending(),
            stacks={str(state): n for state, n in count_unfinished_stacks(session).items()},
            failed_analyses=session.scalar(failed.filter_by(is_open=True, verdict=Verdict.ERROR))
            or 0,
            workers=service.workers.count,
            free_bytes=shutil.disk_usage(data.spool.root).free,
            destinations=list_backlogs(session, data.clock, receivers),
        )
        problems = [*status.problems, *_describe_problems(session, service, status)]
    return status.model_copy(update={"problems": problems})


def _describe_problems(session: Session, service: Service, status: ServiceStatus) -> Iterator[str]:
    if service.data.spool.is_congested(is_bulk=False):
        yield "The analysis queue is full, so senders are told to try again later."
    for item in status.senders:
        if item.is_silent:
            since = format_time(item.last_arrival, with_zone=True)
            yield f"{item.sender} has sent nothing since {since}, an unusually long pause."
    for backlog in status.destinations:
        if backlog.failed_attempts:
            yield f"Deliveries to {backlog.destination} fail. Waiting: {backlog.waiting}."
    for name, count in count_recent_refusals(session, service.data.clock.now()).items():
        yield f"{name} has refused deliveries in the last 24 hours: {count}."
    for name in list_stranded_destinations(session, service.settings.receivers):
        yield f"Deliveries wait for {name}, which is not in the settings."
