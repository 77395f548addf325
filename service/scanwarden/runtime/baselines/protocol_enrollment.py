"""Tells which protocol baselines a scan joins."""

from sqlalchemy.orm import Session

from scanwarden.checks.exam_protocols import compute_exam_digest
from scanwarden.schemas.baseline import BaselineKind, BaselineObservation
from scanwarden.schemas.report import Route
from scanwarden.storage.baseline_lookup import find_baseline


def list_baseline_exams(
    session: Session, kind: BaselineKind, scanner: str, name: str, observation: BaselineObservation
) -> list[str]:
    """Return `BaselineRow.exam` of each baseline of `kind` that learns from `observation`."""
    if kind is not BaselineKind.PROTOCOL:
        return [""]
    exam = compute_exam_digest(observation.parameters)
    # A baseline of release 0.1.0 covers every kind of exam, and needs new scans for a refit.
    return [exam, ""] if find_baseline(session, kind, scanner, Route.NONE, name) else [exam]
