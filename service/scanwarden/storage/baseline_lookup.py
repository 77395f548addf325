"""Finds baselines by their attributes, since a baseline keeps its id when its scanner's changes."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.schemas.baseline import BaselineKind
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Route
from scanwarden.storage.baselines import compute_baseline_id
from scanwarden.storage.tables import BaselineRow


def find_baseline(
    session: Session,
    kind: BaselineKind,
    scanner: str,
    route: Route | str,
    protocol: str,
    exam: str = "",
) -> BaselineRow | None:
    """Return the baseline with these attributes, if there is one."""
    query = select(BaselineRow).filter_by(scanner=scanner, kind=kind, protocol=protocol)
    return session.scalar(query.filter_by(route=str(route), exam=exam))


def ensure_baseline(
    session: Session,
    kind: BaselineKind,
    scanner: str,
    route: Route | str,
    protocol: str,
    exam: str = "",
) -> BaselineRow:
    """Return the baseline with these attributes, adding it if necessary."""
    if row := find_baseline(session, kind, scanner, route, protocol, exam):
        return row
    baseline_id = compute_baseline_id(kind, scanner, Route(route), protocol)
    while session.get(BaselineRow, baseline_id):  # of another exam, or moved by a merge
        baseline_id = compute_digest(baseline_id, exam)[: len(baseline_id)]
    row = BaselineRow(
        id=baseline_id, kind=kind, scanner=scanner, route=route, protocol=protocol, exam=exam
    )
    session.add(row)
    session.flush()
    return row
