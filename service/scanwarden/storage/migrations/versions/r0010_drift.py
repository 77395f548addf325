"""Adds drift events, weekly digests, and the actions on baselines."""

import json
import re
import time

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_LATEST_READING = sa.text(
    "SELECT s.reading FROM baseline_scans s JOIN reports r ON r.id = s.report_id "
    "WHERE s.baseline_id = :id AND s.reading IS NOT NULL ORDER BY r.number DESC LIMIT 1"
)


def upgrade() -> None:
    key = sa.String(length=32)
    events = op.create_table(
        "drift_events",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("scanner", sa.Text(), nullable=False, index=True),
        sa.Column("baseline_id", key, nullable=False, index=True),
        sa.Column("route", sa.String(length=32), nullable=False),
        sa.Column("protocol", sa.Text(), nullable=False),
        sa.Column("severity", sa.String(length=16), nullable=False),
        sa.Column("shifts", sa.Text(), nullable=False),
        sa.Column("start_key", sa.Text(), nullable=False),
        sa.Column("end_key", sa.Text()),
        sa.Column("detected_at", sa.Double(), nullable=False),
        sa.Column("acknowledgement", sa.Text()),
        sa.Column("outcome", sa.String(length=16), index=True),
        sa.Column("ended_at", sa.Double()),
        sa.Column("ended_by", sa.Text()),
        sa.Column("end_comment", sa.Text()),
    )
    op.create_table(
        "digest_week",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("monday", sa.Date(), nullable=False),
        sa.Column("opened_at", sa.Double(), nullable=False),
        sa.Column("clock_offset", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "pending_digests",
        sa.Column("scanner", sa.Text(), primary_key=True),
        sa.Column("monday", sa.Date(), nullable=False),
    )
    op.create_table(
        "baseline_actions",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("baseline_id", key, nullable=False, index=True),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("action", sa.String(length=16), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    for table, name in (("baselines", "needs_drift_check"), ("baseline_versions", "is_outdated")):
        op.add_column(
            table, sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
        )
    op.create_index("ix_baselines_needs_drift_check", "baselines", ["needs_drift_check"])
    _open_events(events)
    op.drop_column("baselines", "drift")
    # This finds the drifts that an approval or an older scan had hidden.
    op.execute("UPDATE baselines SET needs_drift_check = TRUE WHERE kind = 'SCANNER'")


def _open_events(events: sa.Table) -> None:
    """Add an open event for each baseline whose latest scan showed a drift."""
    connection = op.get_bind()
    query = "SELECT id, scanner, route, protocol, drift FROM baselines WHERE drift IS NOT NULL"
    for baseline in connection.execute(sa.text(query)).all():
        reading = json.loads(connection.scalar(_LATEST_READING, {"id": baseline.id}) or "{}")
        messages = reading.get("drifting", {})
        shifts = [
            {"measurement": k, "baseline": None, "current": reading["values"][k], "message": text}
            for k, text in messages.items()
        ]
        days = re.findall(r"scans since (\d{4}-\d\d-\d\d)", " ".join(messages.values()))
        if shifts:
            connection.execute(
                events.insert().values(
                    scanner=baseline.scanner,
                    baseline_id=baseline.id,
                    route=baseline.route,
                    protocol=baseline.protocol,
                    severity=baseline.drift,
                    shifts=json.dumps(shifts),
                    start_key=min(days, default=""),
                    detected_at=time.time(),
                )
            )
