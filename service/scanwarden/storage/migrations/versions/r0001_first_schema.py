"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "reports",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("id", sa.String(length=32), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=True),
        sa.Column("route", sa.String(length=32), nullable=False),
        sa.Column("verdict", sa.String(length=16), nullable=False),
        sa.Column("status", sa.String(length=16), nullable=False),
        sa.Column("is_current", sa.Boolean(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("ix_reports_study_uid", "reports", ["study_uid"])
    op.create_table(
        "studies",
        sa.Column("key", sa.String(length=32), nullable=False),
        sa.Column("uid", sa.Text(), nullable=True),
        sa.Column("sender", sa.Text(), nullable=True),
        sa.Column("last_arrival", sa.Double(), nullable=False),
        sa.Column("is_open", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("ix_studies_is_open", "studies", ["is_open"])
    op.create_table(
        "study_reports",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sa.Column("is_current", sa.Boolean(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number"),
    )
    op.create_index("ix_study_reports_study_uid", "study_reports", ["study_uid"])
    op.create_table(
        "report_series",
        sa.Column("series_uid", sa.Text(), nullable=False),
        sa.Column("report_id", sa.String(length=32), nullable=False),
        sa.ForeignKeyConstraint(["report_id"], ["reports.id"]),
        sa.PrimaryKeyConstraint("series_uid", "report_id"),
    )
    op.create_table(
        "series",
        sa.Column("key", sa.String(length=32), nullable=False),
        sa.Column("study_key", sa.String(length=32), nullable=False),
        sa.Column("sender", sa.Text(), nullable=True),
        sa.Column("last_arrival", sa.Double(), nullable=False),
        sa.Column("needs_assembly", sa.Boolean(), nullable=False),
        sa.Column("times_assembled", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["study_key"], ["studies.key"]),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("ix_series_needs_assembly", "series", ["needs_assembly"])
    op.create_index("ix_series_study_key", "series", ["study_key"])
    op.create_table(
        "stacks",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("key", sa.String(length=32), nullable=False),
        sa.Column("study_key", sa.String(length=32), nullable=False),
        sa.Column("series_keys", sa.JSON(), nullable=False),
        sa.Column("is_cine", sa.Boolean(), nullable=False),
        sa.Column("awaits_study", sa.Boolean(), nullable=False),
        sa.Column("state", sa.String(length=16), nullable=False),
        sa.Column("fingerprint", sa.String(length=32), nullable=True),
        sa.Column("record", sa.Text(), nullable=False),
        sa.Column("report_id", sa.String(length=32), nullable=True),
        sa.ForeignKeyConstraint(["study_key"], ["studies.key"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_stacks_state", "stacks", ["state"])
    op.create_index("ix_stacks_study_key", "stacks", ["study_key"])
    op.create_table(
        "instances",
        sa.Column("path", sa.Text(), nullable=False),
        sa.Column("series_key", sa.String(length=32), nullable=False),
        sa.Column("received_at", sa.Double(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["series_key"], ["series.key"]),
        sa.PrimaryKeyConstraint("path"),
    )
    op.create_index("ix_instances_series_key", "instances", ["series_key"])
