"""Reports and decision files for the tests of the review page and the letters."""

import csv
from datetime import UTC, datetime

from scanwarden.outputs.trial_pages.items import build_scan_item
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Finding, Measurement, Report, Scanner, Source

MOTION = Finding(code="quality.motion", severity="review", message="The motion score is 0.97.")
INCOMPLETE = Finding(code="series.incomplete", severity="fail", message="6 slices are missing.")
LESION = Finding(code="brain.outlier", kind="anatomy", severity="review", message="A dark region.")


def build_report(subject, *findings, site="A", values=None, path=None, **fields):
    """Return the report of a T1 volume file, whose id depends on its path as `screen`'s does."""
    path = path or f"/srv/core-lab/incoming/{subject}_T1w.nii"
    defaults = {
        "id": compute_digest(path),
        "created_at": datetime.now(UTC),
        "source": Source(paths=[path], series_uids=[], instances=1),
        "study_uid": None,
        "visit": "baseline",
        "scanner": Scanner(id=None, vendor="Siemens", model="Prisma", field_t=3),
        "status": "final",
        "supersedes": None,
        "route": "brain-t1",
        "route_reason": "It is a T1.",
        "analyzer": "brain",
        "verdict": str(findings[0].severity) if findings else "pass",
        "measurements": {k: Measurement(value=v) for k, v in (values or {"snr": 20}).items()},
        "versions": {},
    }
    return Report(subject=subject, site=site, findings=findings, **defaults | fields)


def build_decision_row(report, decision, comment="", minute=0, pixel_digest=None):
    """Return the row that index.html exports for a decision on `report`."""
    return {
        "decision": decision,
        "comment": comment,
        "decided_at": f"2027-01-07T10:{minute:02}:00.000Z",
        "id": report.id,
        "fingerprint": build_scan_item(report, pixel_digest).fingerprint,
    }


def write_decisions(path, *rows, encoding="utf-8-sig", delimiter=","):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, rows[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path
