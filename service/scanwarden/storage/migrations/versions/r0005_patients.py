"""Splits studies by patient, and adds expiry stages, erasures and the service clock."""

import json
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

from scanwarden.schemas.records import compute_digest

revision = "0005"
down_revision = "0004"

_KEY = sa.String(length=32)
_IDENTIFIER_COLUMNS = (
    *(("studies", name) for name in ("patient_name", "patient_id", "accession")),
    ("worklist", "search"),
    ("decisions", "document"),
)

type Row = dict[str, Any]


def upgrade() -> None:
    _change_schema()
    _execute_sql("UPDATE series SET uid_key = key")
    _execute_sql(
        "UPDATE series SET is_bulk = (SELECT is_bulk FROM studies s WHERE s.key = study_key)"
    )
    _execute_sql("UPDATE deliveries SET queued_at = created_at")
    for study in _execute_sql("SELECT * FROM studies"):
        _migrate_study(study)
    if op.get_bind().dialect.name == "postgresql":
        for table, column in _IDENTIFIER_COLUMNS:
            # Setting the type drops the statistics that were collected.
            op.execute(f"ALTER TABLE {table} ALTER {column} TYPE text")
            op.execute(f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0")


def _change_schema() -> None:
    def add_key(table: str, name: str, *, index: bool = False) -> None:
        op.add_column(table, sa.Column(name, _KEY, nullable=False, server_default="", index=index))

    def add_flag(table: str, name: str, default: sa.ColumnElement[bool]) -> None:
        op.add_column(table, sa.Column(name, sa.Boolean(), nullable=False, server_default=default))

    op.drop_index("ix_studies_patient_id", "studies")
    add_key("studies", "uid_key", index=True)
    add_key("studies", "patient_key")
    op.add_column("studies", sa.Column("patient_id_key", _KEY, index=True))
    for name in ("has_documents", "has_identifiers", "expires_identifiers"):
        add_flag("studies", name, sa.true())
    op.create_index("ix_studies_documents", "studies", ["has_documents", "has_images"])
    op.create_index(
        "ix_studies_identifiers", "studies", ["has_identifiers", "has_documents", "last_arrival"]
    )
    add_key("series", "uid_key")
    add_flag("series", "is_bulk", sa.false())
    add_key("instances", "uid_key", index=True)
    op.add_column(
        "stacks", sa.Column("image_count", sa.Integer(), nullable=False, server_default="0")
    )
    add_flag("stacks", "is_expired", sa.false())
    op.add_column("study_reports", sa.Column("study_key", _KEY, index=True))
    op.add_column(
        "deliveries", sa.Column("queued_at", sa.Double(), nullable=False, server_default="0")
    )
    op.create_table(
        "erasures",
        sa.Column("key", _KEY, primary_key=True),
        sa.Column("erased_on", sa.Date(), nullable=False),
        sa.Column("is_complete", sa.Boolean(), nullable=False, index=True),
    )
    op.create_table("deleted_files", sa.Column("path", sa.Text(), primary_key=True))
    op.create_table(
        "clock",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("wall_time", sa.Double(), nullable=False),
        sa.Column("offset", sa.BigInteger(), nullable=False),
    )


def _migrate_study(study: Row) -> None:
    key = study["key"]
    _update_rows("study_reports", {"study_uid": study["uid"]}, study_key=key)
    for stack in _execute_sql("SELECT id, record FROM stacks WHERE study_key = :key", key=key):
        record = json.loads(stack["record"]) or {}
        changes = {"image_count": len(record["members"]) if record.get("slices") else 0}
        expiry = {} if study["has_images"] else {"is_expired": True, "record": ""}
        _update_rows("stacks", {"id": stack["id"]}, **changes, **expiry)

    instances = _migrate_instances(key)
    stored = {"name": study["patient_name"], "id": study["patient_id"]}
    # An object that names no one stays with the study that it was filed under.
    named = [item for item in instances if item["patient"].get("name") or item["patient"].get("id")]
    owner = named[-1]["patient"] if named else stored
    _update_rows(
        "studies",
        {"key": key},
        uid_key=key,
        expires_identifiers=bool(study["has_images"]),
        **_build_patient_columns(owner),
    )
    others = defaultdict(list)
    for item in named:
        if (patient_key := _compute_patient_key(item["patient"])) != _compute_patient_key(owner):
            others[patient_key].append(item)
    latest_paths = {item["uid_key"]: item["path"] for item in instances}
    for members in others.values():
        _split_study(study, members, set(latest_paths.values()))
    if others:
        _update_rows("studies", {"key": key}, is_open=True, accession=owner.get("accession"))
        _rewrite_search(key, owner)


def _migrate_instances(study_key: str) -> list[Row]:
    """Remove the patient from each stored record. Return the rows with patients, oldest first."""
    instances = _execute_sql(
        "SELECT path, series_key, record FROM instances JOIN series ON series.key = series_key "
        "WHERE study_key = :key ORDER BY received_at",
        key=study_key,
    )
    for item in instances:
        record = json.loads(item["record"])
        item["patient"] = record.pop("patient", {})
        item["uid_key"] = compute_digest(item["series_key"], record["uid"])
        item["record"] = json.dumps(record, separators=(",", ":"))
    if instances:
        statement = "UPDATE instances SET record = :record, uid_key = :uid_key WHERE path = :path"
        op.get_bind().execute(sa.text(statement), instances)
    return instances


def _split_study(study: Row, instances: list[Row], latest_paths: set[str]) -> None:
    """Move `instances`, whose patient differs from that of `study`, to a new study."""
    patient = instances[-1]["patient"]
    key = compute_digest(study["key"], _compute_patient_key(patient))
    own = {"key": key, "uid_key": study["key"], "accession": patient.get("accession")}
    _insert_row("studies", study | own | _build_patient_columns(patient) | {"is_open": True})
    by_series = defaultdict(list)
    for item in instances:
        by_series[item["series_key"]].append(item["path"])
    for series_key, paths in by_series.items():
        (series,) = _execute_sql("SELECT * FROM series WHERE key = :key", key=series_key)
        stored = _execute_sql("SELECT path FROM instances WHERE series_key = :key", key=series_key)
        if len(paths) == len(stored):
            _move_series(series_key, study["key"], key)
            continue
        # Copies that a correction has replaced are filed under their patient, and not analysed.
        is_current = not latest_paths.isdisjoint(paths)
        new = {
            "key": compute_digest(series_key, key),
            "study_key": key,
            "needs_assembly": is_current,
        }
        _insert_row("series", series | new)
        for path in paths:
            _update_rows("instances", {"path": path}, series_key=new["key"])
        if is_current:
            _update_rows("series", {"key": series_key}, needs_assembly=True)
    _rewrite_search(key, patient)


def _move_series(series_key: str, old_study_key: str, new_study_key: str) -> None:
    _update_rows("series", {"key": series_key}, study_key=new_study_key)
    query = "SELECT id, report_id, CAST(series_keys AS TEXT) AS series_keys FROM stacks"
    for stack in _execute_sql(f"{query} WHERE study_key = :key", key=old_study_key):
        if (series_keys := json.loads(stack["series_keys"])) != [series_key]:
            if series_key in series_keys:  # a cine that was joined across patients
                for key in series_keys:
                    _update_rows("series", {"key": key}, needs_assembly=True)
            continue
        _update_rows("stacks", {"id": stack["id"]}, study_key=new_study_key)
        report_id = stack["report_id"]
        while report_id:
            for table in ("reports", "worklist"):
                _update_rows(table, {"id": report_id}, study_key=new_study_key)
            for table in ("decisions", "baseline_scans"):
                _update_rows(table, {"report_id": report_id}, study_key=new_study_key)
            (report,) = _execute_sql("SELECT document FROM reports WHERE id = :id", id=report_id)
            report_id = json.loads(report["document"])["supersedes"]


def _rewrite_search(study_key: str, patient: Row) -> None:
    for entry in _execute_sql(
        "SELECT worklist.id, description, document FROM worklist "
        "LEFT JOIN reports ON reports.id = worklist.id WHERE worklist.study_key = :key",
        key=study_key,
    ):
        findings = json.loads(entry["document"])["findings"] if entry["document"] else []
        words = (*patient.values(), entry["description"], *(item["code"] for item in findings))
        _update_rows(
            "worklist", {"id": entry["id"]}, search=" ".join(filter(None, words)).casefold()
        )


def _compute_patient_key(patient: Row) -> str:
    return compute_digest(patient["id"], patient["name"] and patient["name"].casefold())


def _build_patient_columns(patient: Row) -> Row:
    return {
        "patient_name": patient["name"],
        "patient_id": patient["id"],
        "patient_key": _compute_patient_key(patient),
        "patient_id_key": patient["id"] and compute_digest(patient["id"]),
    }


def _execute_sql(statement: str, **parameters: object) -> list[Row]:
    result = op.get_bind().execute(sa.text(statement), parameters)
    return [dict(row) for row in result.mappings()] if result.returns_rows else []


def _update_rows(table: str, where: Row, **values: object) -> None:
    ((column, value),) = where.items()
    assignments = ", ".join(f"{name} = :{name}" for name in values)
    _execute_sql(f"UPDATE {table} SET {assignments} WHERE {column} = :match", match=value, **values)


def _insert_row(table: str, row: Row) -> None:
    marks = ", ".join(f":{name}" for name in row)
    _execute_sql(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", **row)
