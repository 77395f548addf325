"""Adds lasting scanner records, and fills them from the stored reports and stacks."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import count
from typing import Any

import sqlalchemy as sa
from alembic import op

from scanwarden.schemas.records import compute_digest

revision = "0007"
down_revision = "0006"

_KEY = sa.String(length=32)
_TEXT_ATTRIBUTES = ("vendor", "model", "serial", "station", "sender")
_PLACEHOLDER = re.compile(r"anon.*|unknown|none|removed|n/?a|[0x*?_ -]*|1234\d*", re.IGNORECASE)
_DERIVED_ID = re.compile(r"[a-z0-9-]*-[0-9a-f]{6}")
_BATCH_SIZE = 500
_SELECT_REPORTS = """
SELECT r.number, r.id, r.document, t.sender, s.record FROM reports r
LEFT JOIN studies t ON t.key = r.study_key LEFT JOIN stacks s ON s.report_id = r.id
WHERE r.number < :number ORDER BY r.number DESC LIMIT :limit
"""

type Row = dict[str, Any]


def upgrade() -> None:
    source_table, link_table = _change_schema()
    sources: dict[str, Row] = {}
    links: dict[str, str] = {}
    for report, equipment in _read_reports():
        key = compute_digest(*equipment.values())
        scanner, seen = report["scanner"]["id"], datetime.fromisoformat(report["created_at"])
        # An edit of [[scanners]] may have given equal headers two ids. The latest keeps the key.
        if key in sources and sources[key]["scanner"] != scanner:
            key = compute_digest(key, scanner)
        initial = {"key": key, "scanner": scanner, "software_versions": [], "last_seen": 0}
        source = sources.setdefault(key, equipment | initial)
        source["first_seen"] = min(source.get("first_seen", seen.timestamp()), seen.timestamp())
        source["last_seen"] = max(source["last_seen"], seen.timestamp())
        protocol = report.get("protocol") or {"parameters": {}, "is_derived": True}
        version = protocol["parameters"].get("software")
        if version and not protocol["is_derived"] and version not in source["software_versions"]:
            source["software_versions"].insert(0, version)
        links[report["id"]] = key
    if sources:
        op.bulk_insert(source_table, list(sources.values()))
        op.bulk_insert(link_table, [{"report_id": id, "source_key": k} for id, k in links.items()])
    _set_default_names(list(sources.values()))


def _change_schema() -> tuple[sa.Table, sa.Table]:
    op.add_column("scanners", sa.Column("name", sa.Text()))
    op.add_column("scanners", sa.Column("default_name", sa.Text()))
    op.create_table(
        "scanner_redirects",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("scanner", sa.Text(), nullable=False, index=True),
    )
    op.create_table(
        "scanner_changes",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("scanner", sa.Text(), nullable=False, index=True),
        sa.Column("action", sa.String(length=16), nullable=False),
        sa.Column("other_id", sa.Text()),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("journal", sa.Text()),
    )
    source_table = op.create_table(
        "scanner_sources",
        sa.Column("key", _KEY, primary_key=True),
        sa.Column("scanner", sa.Text(), index=True),
        *(sa.Column(name, sa.Text()) for name in (*_TEXT_ATTRIBUTES, "legacy_id")),
        sa.Column("field_t", sa.Double()),
        sa.Column("software_versions", sa.JSON(), nullable=False),
        sa.Column("first_seen", sa.Double(), nullable=False),
        sa.Column("last_seen", sa.Double(), nullable=False),
    )
    link_table = op.create_table(
        "report_sources",
        sa.Column(
            "report_id", _KEY, sa.ForeignKey("reports.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("source_key", _KEY, nullable=False, index=True),
    )
    return source_table, link_table


def _read_reports() -> Iterator[tuple[Row, Row]]:
    """Yield each report, newest first, with its source's attributes in the order of its key."""
    number = 2**31 - 1
    inherited: dict[str, Row] = {}
    query = sa.text(_SELECT_REPORTS)
    while rows := op.get_bind().execute(query, {"number": number, "limit": _BATCH_SIZE}).all():
        number = rows[-1].number
        for row in rows:
            report, equipment = json.loads(row.document), inherited.pop(row.id, None)
            if stack := row.record and json.loads(row.record):
                equipment = stack["equipment"]
            if equipment and report["supersedes"]:
                inherited[report["supersedes"]] = equipment
            legacy_id = None if equipment else report["scanner"]["id"]
            known = equipment or report["scanner"] | {"sender": row.sender}
            attributes = {name: known.get(name) for name in (*_TEXT_ATTRIBUTES, "field_t")}
            yield report, attributes | {"legacy_id": legacy_id}


def _set_default_names(sources: list[Row]) -> None:
    """Name each scanner after its latest source, preferring one whose headers are known."""
    ordered = sorted(sources, key=lambda source: (not source["legacy_id"], source["last_seen"]))
    latest = {source["scanner"]: source for source in ordered if source["scanner"]}
    connection = op.get_bind()
    stored_ids = set(connection.scalars(sa.text("SELECT id FROM scanners")))
    used_names = {scanner.casefold() for scanner in stored_ids}
    for scanner, source in latest.items():
        if scanner not in stored_ids:
            connection.execute(sa.text("INSERT INTO scanners (id) VALUES (:id)"), {"id": scanner})
        if not _DERIVED_ID.fullmatch(scanner):
            continue
        model = " ".join(filter(None, (source["vendor"], source["model"]))) or "Scanner"
        labels = (source[name] or "" for name in ("station", "serial", "sender"))
        label = next((text for text in labels if not _PLACEHOLDER.fullmatch(text)), None)
        stem = f"{model}, {label}" if label else model
        names = (f"{stem} ({number})" if number > 1 else stem for number in count(1))
        name = next(name for name in names if name.casefold() not in used_names)
        used_names.add(name.casefold())
        update = sa.text("UPDATE scanners SET default_name = :name WHERE id = :id")
        connection.execute(update, {"name": name, "id": scanner})
