"""Each scanner's repeat rate and lost minutes."""

import time

from sqlalchemy import func, select, true
from sqlalchemy.orm import Session

from scanwarden.schemas.exam import RepeatStatistics
from scanwarden.storage.deliveries import DAY_SECONDS
from scanwarden.storage.tables import WorklistRow
from scanwarden.storage.worklist import RECENT_DAYS


def compute_repeat_statistics(
    session: Session,
    scanner: str | None = None,
    since: float | None = None,
    until: float | None = None,
) -> list[RepeatStatistics]:
    """Return statistics by scanner, or by protocol of `scanner`, with the most lost minutes first.

    `since` and `until` are Unix times of reports. The default period is the last `RECENT_DAYS`.
    """
    row = WorklistRow
    since = time.time() - RECENT_DAYS * DAY_SECONDS if since is None else since
    group = row.protocol if scanner else row.scanner
    in_period = (
        row.scanner == scanner if scanner else row.scanner.is_not(None),
        row.protocol.is_not(None),
        row.created_at >= since,
        true() if until is None else row.created_at < until,
    )
    is_unknown = row.lost_seconds == 0
    query = select(
        group,
        func.count(),
        func.count(row.lost_seconds),
        func.sum(row.lost_seconds),
        func.count().filter(is_unknown),
    )
    statistics = [
        RepeatStatistics(
            scanner=scanner or name,
            protocol=name if scanner else None,
            series_count=series_count,
            repeat_count=repeat_count,
            repeat_rate=repeat_count / series_count,
            lost_minutes=round((lost_seconds or 0) / 60, 1),
            unknown_duration_count=unknown_count,
        )
        for name, series_count, repeat_count, lost_seconds, unknown_count in session.execute(
            query.where(*in_period).group_by(group).order_by(group)
        )
    ]
    return sorted(statistics, key=lambda item: (-item.lost_minutes, -item.repeat_count))
