"""Temporary suppression of a scanner's alerts."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.errors import NotFoundError
from scanwarden.schemas.alert import Mute
from scanwarden.storage.clock import ServiceClock
from scanwarden.storage.scanners import resolve_scanner_id
from scanwarden.storage.tables import ScannerRow


def get_mute_end(session: Session, clock: ServiceClock, scanner: str | None) -> datetime | None:
    """Return when the mute of `scanner` ends, or None if it is not muted."""
    row = session.get(ScannerRow, resolve_scanner_id(session, scanner)) if scanner else None
    if row and row.muted_until and row.muted_until > clock.now():
        return clock.to_datetime(row.muted_until)
    return None


def list_mutes(session: Session, clock: ServiceClock, configured: Collection[str]) -> list[Mute]:
    """Return the mute state of each stored or `configured` scanner, sorted by id."""
    rows = session.scalars(select(ScannerRow)).all()  # keeps the rows in the identity map
    scanners = sorted({*configured, *(row.id for row in rows)})
    return [Mute(scanner=id, muted_until=get_mute_end(session, clock, id)) for id in scanners]


def mute_scanner(
    session: Session, clock: ServiceClock, scanner: str, hours: float, configured: Collection[str]
) -> Mute:
    """Mute `scanner` for `hours` (0 unmutes). Reject an unknown id, which would mute nothing."""
    scanner = scanner if scanner in configured else resolve_scanner_id(session, scanner)
    if scanner not in configured and session.get(ScannerRow, scanner) is None:
        raise NotFoundError(
            "There is no scanner with this id. `scanwarden alerts status` lists them."
        )
    session.merge(ScannerRow(id=scanner, muted_until=clock.now() + 3600 * hours if hours else None))
    return Mute(scanner=scanner, muted_until=get_mute_end(session, clock, scanner))
