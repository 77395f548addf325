"""The recent activity of each sender."""

from collections import defaultdict
from itertools import pairwise

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.schemas.status import SenderActivity
from scanwarden.storage.clock import ServiceClock
from scanwarden.storage.deliveries import DAY_SECONDS
from scanwarden.storage.tables import StudyRow

_MAX_STUDIES, _HISTORY_DAYS = 10_000, 30
# A sender's usual pauses, weekends included, are known after this many days and exams.
_MIN_DAYS, _MIN_EXAMS = 7, 20
_SILENCE_FACTOR = 1.5


def list_sender_activity(session: Session, clock: ServiceClock) -> list[SenderActivity]:
    """Return the senders of the latest studies that were not pulled, the most recent first."""
    now = clock.now()
    arrivals: defaultdict[str | None, list[float]] = defaultdict(list)
    for has_images in (True, False):  # one query for each range of the index
        query = select(StudyRow.sender, StudyRow.last_arrival)
        query = query.filter_by(has_images=has_images, is_bulk=False)
        query = query.where(StudyRow.last_arrival > now - _HISTORY_DAYS * DAY_SECONDS)
        query = query.order_by(StudyRow.last_arrival.desc())
        for sender, time in session.execute(query.limit(_MAX_STUDIES)):
            arrivals[sender].append(time)
    activities = (
        SenderActivity(
            sender=sender,
            last_arrival=clock.to_datetime(max(times)),
            exams=sum(time > now - DAY_SECONDS for time in times),
            is_silent=sender is not None and _is_silent(sorted(times), now),
        )
        for sender, times in arrivals.items()
    )
    return sorted(activities, key=lambda activity: activity.last_arrival, reverse=True)


def _is_silent(times: list[float], now: float) -> bool:
    if len(times) < _MIN_EXAMS or times[-1] - times[0] < _MIN_DAYS * DAY_SECONDS:
        return False
    return now - times[-1] > _SILENCE_FACTOR * max(end - start for start, end in pairwise(times))
