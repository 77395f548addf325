"""Adds the worklist, decisions, each study's patient, and the retention columns."""

import json
from datetime import datetime

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    key = sa.String(length=32)
    op.add_column(
        "studies", sa.Column("has_images", sa.Boolean(), nullable=False, server_default=sa.true())
    )
    op.add_column(
        "studies", sa.Column("is_bulk", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    for name in ("patient_name", "patient_id", "accession"):
        op.add_column("studies", sa.Column(name, sa.Text(), index=name == "patient_id"))
    op.create_index("ix_studies_expiry", "studies", ["has_images", "last_arrival"])
    op.create_index("ix_stacks_report_id", "stacks", ["report_id"])
    op.create_index("ix_reports_verdict", "reports", ["verdict"])
    op.add_column("reports", sa.Column("study_key", key, index=True))
    op.create_table(
        "decisions",
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("report_id", key, nullable=False, index=True),
        sa.Column("study_key", key, nullable=False, index=True),
        sa.Column("document", sa.Text(), nullable=False),
    )
    flags = ("is_study", "is_final", "is_open", "is_checked", "deviates")
    worklist = op.create_table(
        "worklist",
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("id", key, nullable=False, unique=True),
        sa.Column("study_key", key, sa.ForeignKey("studies.key"), nullable=False, index=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("route", sa.String(length=32), nullable=False),
        sa.Column("verdict", sa.String(length=16), nullable=False),
        sa.Column("decision", sa.String(length=16)),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in flags),
        *(sa.Column(name, sa.Text()) for name in ("scanner", "series_number", "description")),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("headline", "search")),
        sa.Index("ix_worklist_order", "is_open", "number"),
        sa.Index(
            "ix_worklist_scanner",
            *(
                "scanner",
                "description",
                "created_at",
                "verdict",
                "is_open",
                "is_checked",
                "deviates",
            ),
        ),
    )
    _populate_worklist(worklist)


def _populate_worklist(worklist: sa.Table) -> None:
    connection = op.get_bind()
    connection.execute(
        sa.text(
            "UPDATE reports SET study_key = (SELECT MIN(key) FROM studies WHERE uid = study_uid)"
        )
    )
    current = sa.text(
        "SELECT stacks.study_key, document FROM stacks JOIN reports ON reports.id = report_id "
        "WHERE is_current ORDER BY number"
    )
    for study_key, document in connection.execute(current).all():
        report = json.loads(document)
        source, findings = report["source"], report["findings"]
        row = {name: report[name] for name in ("id", "route", "verdict")} | {
            "study_key": study_key,
            "created_at": datetime.fromisoformat(report["created_at"]).timestamp(),
            "scanner": report["scanner"]["id"],
            "series_number": source["series_number"] and str(source["series_number"]),
            "description": source["description"],
            "headline": findings[0]["message"] if findings else report["route_reason"],
            "search": (source["description"] or "").casefold(),
            "is_final": report["status"] == "final",
            "is_open": report["verdict"] not in ("pass", "skipped"),
        }
        connection.execute(
            worklist.insert(), row | dict.fromkeys(("is_study", "is_checked", "deviates"), False)
        )
