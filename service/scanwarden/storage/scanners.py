"""The ids and names of scanner records."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from scanwarden.storage.tables import ScannerRedirectRow, ScannerRow

_NAME = func.coalesce(ScannerRow.name, ScannerRow.default_name, ScannerRow.id)


def get_scanner_names(session: Session) -> dict[str, str]:
    """Return the unique readable name of each scanner by its id, sorted by name."""
    return dict(session.execute(select(ScannerRow.id, _NAME).order_by(func.lower(_NAME))).all())


def get_scanner_name(session: Session, scanner: str) -> str:
    """Return the name for the current or former id `scanner`, or `scanner` if it is unknown."""
    query = select(_NAME).where(ScannerRow.id == resolve_scanner_id(session, scanner))
    return session.scalar(query) or scanner


def get_assigned_name(session: Session, scanner: str) -> str | None:
    """Return the name that a user gave `scanner`. Alerts omit the default, which is header text."""
    return session.scalar(
        select(ScannerRow.name).filter_by(id=resolve_scanner_id(session, scanner))
    )


def resolve_scanner_id(session: Session, scanner: str) -> str:
    """Return the current id of the record that had the id `scanner`, or else `scanner`."""
    return session.scalar(select(ScannerRedirectRow.scanner).filter_by(id=scanner)) or scanner


def list_scanner_ids(session: Session, scanner: str) -> list[str]:
    """Return the current id of `scanner`, and then every other id that resolves to it."""
    current_id = resolve_scanner_id(session, scanner)
    query = select(ScannerRedirectRow.id).filter_by(scanner=current_id)
    return [current_id, *session.scalars(query.order_by(ScannerRedirectRow.id))]
