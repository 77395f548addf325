"""Site baselines."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    key = sa.String(length=32)
    op.create_table(
        "baselines",
        sa.Column("id", key, primary_key=True),
        sa.Column("kind", sa.String(length=16), nullable=False),
        sa.Column("scanner", sa.Text(), nullable=False, index=True),
        sa.Column("route", sa.String(length=32), nullable=False),
        sa.Column("protocol", sa.Text(), nullable=False),
        sa.Column("drift", sa.String(length=16)),
    )
    op.create_table(
        "baseline_scans",
        sa.Column("report_id", key, sa.ForeignKey("reports.id"), primary_key=True),
        sa.Column("baseline_id", key, sa.ForeignKey("baselines.id"), primary_key=True, index=True),
        sa.Column("study_key", key, nullable=False),
        sa.Column("unusable", sa.Text()),
        sa.Column("reading", sa.Text()),
    )
    op.create_table(
        "baseline_versions",
        sa.Column("baseline_id", key, sa.ForeignKey("baselines.id"), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("state", sa.String(length=16), nullable=False, index=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("approved_at", sa.Double()),
        sa.Column("model_version", key),
        sa.Column("failure", sa.Text()),
        sa.Column("scans", sa.Text(), nullable=False),
        sa.Column("last_report", sa.Integer(), nullable=False),
        sa.Column("summary", sa.Text()),
    )
