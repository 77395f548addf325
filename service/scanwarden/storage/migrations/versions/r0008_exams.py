"""Adds exams, the details of worklist entries, former names and the trial columns."""

import json
from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime
from itertools import batched
from typing import Any

import sqlalchemy as sa
from alembic import op

from scanwarden.utils.search_text import build_search_text

revision = "0008"
down_revision = "0007"

_KEY = sa.String(length=32)
_TRIAL_COLUMNS = ("subject", "visit", "site")
_STUDIES_PER_BATCH = 100
_SELECT_ENTRIES = sa.text(
    "SELECT w.*, patient_name, patient_id, accession, COALESCE("
    "(SELECT document FROM reports r WHERE r.id = w.id), "
    "(SELECT MAX(document) FROM study_reports r WHERE r.id = w.id AND r.is_current)) AS document "
    "FROM worklist w JOIN studies s ON s.key = w.study_key WHERE s.key IN :keys ORDER BY w.number"
).bindparams(sa.bindparam("keys", expanding=True))
_SELECT_INSTANCE = sa.text(
    "SELECT record FROM instances i JOIN series s ON s.key = i.series_key "
    "WHERE s.study_key = :key LIMIT 1"
)
_UPDATE_ENTRY = sa.text(
    "UPDATE worklist SET series_uid = :series_uid, faults = :faults, is_anatomy = :is_anatomy, "
    "is_unchecked = :is_unchecked, search = :search WHERE number = :number"
)


def upgrade() -> None:
    _add_columns()
    details, exams = _create_tables()
    connection = op.get_bind()
    in_order = sa.text("SELECT study_key FROM worklist GROUP BY study_key ORDER BY MIN(number)")
    for keys in batched(connection.scalars(in_order).all(), _STUDIES_PER_BATCH, strict=False):
        studies = defaultdict(list)
        for row in connection.execute(_SELECT_ENTRIES, {"keys": keys}).mappings().all():
            studies[row["study_key"]].append(_convert_entry(dict(row)))
        entries = [entry for key in keys for entry in studies[key]]
        connection.execute(_UPDATE_ENTRY, entries)
        connection.execute(details.insert(), entries)
        connection.execute(exams.insert(), [_build_exam(studies[key]) for key in keys])
    op.create_index("ix_worklist_anatomy", "worklist", ["is_anatomy", "is_open", "number"])
    repeat_columns = ["scanner", "protocol", "created_at", "lost_seconds"]
    op.create_index("ix_worklist_repeats", "worklist", repeat_columns)
    # SQLite would group the phantom scans by scanning a larger index that starts with `scanner`.
    op.drop_index("ix_worklist_phantom", "worklist")
    is_phantom = sa.text("phantom_date IS NOT NULL")
    op.create_index(
        "ix_worklist_phantom",
        "worklist",
        ["scanner", "phantom_date"],
        sqlite_where=is_phantom,
        postgresql_where=is_phantom,
    )
    if connection.dialect.name == "postgresql":
        for table, column in (("exams", "search"), ("exams", "subject"), ("reports", "subject")):
            op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")


def _add_columns() -> None:
    for name in _TRIAL_COLUMNS:
        op.add_column("reports", sa.Column(name, sa.Text(), index=True))
    for column in (
        sa.Column("series_uid", sa.Text()),
        sa.Column("faults", sa.Text(), nullable=False, server_default=""),
        sa.Column("is_anatomy", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("is_unchecked", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("repeated_by", _KEY),
        sa.Column("protocol", sa.Text()),
        sa.Column("lost_seconds", sa.Double()),
    ):
        op.add_column("worklist", column)


def _create_tables() -> tuple[sa.Table, sa.Table]:
    def create_study_column(name: str, **options: Any) -> sa.Column[str]:
        reference = sa.ForeignKey("studies.key", ondelete="CASCADE")
        return sa.Column(name, _KEY, reference, nullable=False, **options)

    op.create_table(
        "former_names",
        sa.Column("word_key", _KEY, primary_key=True),
        create_study_column("study_key", primary_key=True, index=True),
        create_study_column("former_study_key", primary_key=True, index=True),
    )
    entry = sa.ForeignKey("worklist.number", ondelete="CASCADE")
    texts = ("series_uids", "findings", "anatomy", "measurement_names", "measurement_values")
    details = op.create_table(
        "worklist_details",
        sa.Column("number", sa.Integer(), entry, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sa.Column("signature", sa.Text()),
    )
    exams = op.create_table(
        "exams",
        sa.Column("number", sa.Integer(), primary_key=True),
        create_study_column("study_key", unique=True),
        sa.Column("exam_date", sa.Date(), nullable=False),
        sa.Column("exam_time", sa.Time()),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("has_date", "is_open")),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("created_at", "updated_at")),
        *(sa.Column(name, sa.Text()) for name in ("scanner", *_TRIAL_COLUMNS)),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("tags", "search")),
        sa.Index("ix_exams_order", "is_open", "number"),
        sa.Index("ix_exams_scanner", "scanner", "number"),
    )
    return details, exams


def _convert_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """Return the worklist row `entry` with its new columns and those of its details."""
    report = json.loads(entry.pop("document") or "{}")
    findings, series_uids = report.get("findings", []), report.get("source", {}).get("series_uids")
    flagged = [finding for finding in findings if finding["severity"] != "info"]
    anatomy = " ".join(f["message"] for f in flagged if f.get("kind") == "anatomy")
    codes = " ".join(finding["code"] for finding in findings)
    measurements = {} if entry["is_study"] else report.get("measurements", {})
    values = {name: m["value"] for name, m in measurements.items() if m["value"] is not None}
    has_pixel_check = any(check["name"] == "pixels" for check in report.get("checks", []))
    words = (entry[name] for name in ("patient_name", "patient_id", "accession", "description"))
    return entry | {
        "series_uid": series_uids[0] if series_uids else None,
        "series_uids": " ".join(series_uids or ()),
        "faults": " ".join(dict.fromkeys(f["code"] for f in flagged if f.get("kind") != "anatomy")),
        "findings": codes,
        "anatomy": anatomy,
        "is_anatomy": bool(anatomy),
        "is_unchecked": has_pixel_check or entry["verdict"] in ("skipped", "error"),
        "measurement_names": ",".join(values),
        "measurement_values": ",".join(str(float(value)) for value in values.values()),
        "search": build_search_text(*words, codes),
    }


def _build_exam(entries: list[dict[str, Any]]) -> dict[str, Any]:
    first = entries[0]
    exam_date = _find_acquisition_date(first["study_key"])
    columns = ("verdict", "route", "decision")
    tags = {f"{name[0]}={entry[name]};" for entry in entries for name in columns if entry[name]}
    return {
        "study_key": first["study_key"],
        "scanner": next((entry["scanner"] for entry in entries if entry["scanner"]), None),
        "exam_date": exam_date or datetime.fromtimestamp(first["created_at"]).astimezone().date(),
        "has_date": exam_date is not None,
        "created_at": first["created_at"],
        "updated_at": max(entry["created_at"] for entry in entries),
        "is_open": any(entry["is_open"] and entry["faults"] for entry in entries),
        "tags": "".join(sorted(tags)),
        "search": build_search_text(*(entry["search"] for entry in entries)),
    }


def _find_acquisition_date(study_key: str) -> date | None:
    """Return the date of one of the study's images, unless they have expired or have none."""
    record = json.loads(op.get_bind().scalar(_SELECT_INSTANCE, {"key": study_key}) or "{}")
    for frame in record.get("frames", [])[:1]:
        with suppress(ValueError):
            day = date.fromisoformat(frame["acquired_at"][:8])
            return day if day.year >= 1980 else None
    return None
