"""Adds exam protocols, and counts the stored deviations from a proposal as deviations."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_KEY = sa.String(length=32)
_BATCH_SIZE = 500
_SELECT_COMPLIANT = """
SELECT w.number, r.document FROM worklist w JOIN reports r ON r.id = w.id
WHERE w.number > :number AND w.is_checked AND NOT w.deviates AND r.document LIKE :pattern
ORDER BY w.number LIMIT :limit
"""


def upgrade() -> None:
    op.add_column("baselines", sa.Column("exam", _KEY, nullable=False, server_default=""))
    op.create_index("ix_baselines_series", "baselines", ["scanner", "protocol", "exam"])
    op.create_table(
        "exam_protocols",
        sa.Column("id", _KEY, primary_key=True),
        sa.Column("scanner", sa.Text(), nullable=False, index=True),
        sa.Column("name", sa.Text()),
        sa.Column("is_approved", sa.Boolean(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
    )
    op.create_table(
        "protocol_members",
        sa.Column("protocol_id", _KEY, sa.ForeignKey("exam_protocols.id"), primary_key=True),
        sa.Column("kind", sa.String(length=16), primary_key=True),
        sa.Column("route", sa.String(length=32), primary_key=True),
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("exam", _KEY, primary_key=True),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("position", "exam_count")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("is_required", "is_approved")),
        sa.Index("ix_protocol_members_series", "name", "exam", "kind", "protocol_id"),
    )
    op.create_table(
        "protocol_exams",
        sa.Column("study_key", _KEY, primary_key=True),
        sa.Column("protocol_id", _KEY, sa.ForeignKey("exam_protocols.id"), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("members", sa.JSON(), nullable=False),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("is_checked", "deviates")),
        sa.Index("ix_protocol_exams_counts", "protocol_id", "created_at", "is_checked", "deviates"),
    )
    op.create_table(
        "protocol_versions",
        sa.Column("protocol_id", _KEY, sa.ForeignKey("exam_protocols.id"), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("is_undoable", sa.Boolean(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("record", "journal", "document")),
    )
    _mark_deviations()


def _mark_deviations() -> None:
    connection, query = op.get_bind(), sa.text(_SELECT_COMPLIANT)
    update = sa.text("UPDATE worklist SET deviates = :deviates WHERE number = :number")
    arguments = {"number": 0, "pattern": '%"code":"protocol.deviation"%', "limit": _BATCH_SIZE}
    while rows := connection.execute(query, arguments).all():
        arguments["number"] = rows[-1].number
        connection.execute(
            update, [{"number": n, "deviates": _has_deviation(document)} for n, document in rows]
        )


def _has_deviation(document: str) -> bool:
    return any(
        finding["code"] == "protocol.deviation"
        and (finding["severity"] != "info" or finding.get("parameter") != "software")
        for finding in json.loads(document)["findings"]
    )
