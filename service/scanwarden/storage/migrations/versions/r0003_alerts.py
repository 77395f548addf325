"""Adds scanners, alerts, the outbox, and an id column for study reports."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    key = sa.String(length=32)
    op.create_table(
        "scanners",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("muted_until", sa.Double()),
    )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("scanner", sa.Text()),
        sa.Column("cause", key, nullable=False, index=True),
        sa.Column("created_at", sa.Double(), nullable=False, index=True),
        sa.Column("is_waiting", sa.Boolean(), nullable=False, index=True),
        sa.Column("notice", sa.Text(), nullable=False),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("kind", sa.String(length=16), nullable=False),
        sa.Column("report_id", key, index=True),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("state", sa.String(length=16), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False, index=True),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("failure", sa.Text()),
        sa.Index("ix_deliveries_due", "state", "destination", "due_at"),
        sqlite_autoincrement=True,
    )
    op.add_column("study_reports", sa.Column("id", key, index=True))
    studies = sa.table("study_reports", *map(sa.column, ("number", "id", "document")))
    connection = op.get_bind()
    for number, document in connection.execute(
        sa.select(studies.c.number, studies.c.document)
    ).all():
        row = studies.update().where(studies.c.number == number)
        connection.execute(row.values(id=json.loads(document)["id"]))
