"""A drift that release 0.1.0 was showing becomes an open event."""

import json
from datetime import date

from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, create_engine
from sqlalchemy.orm import Session

from scanwarden.storage.database import MIGRATIONS_DIRECTORY, open_database
from scanwarden.storage.drift_events import list_events

MESSAGE = "SNR has fallen from its baseline of 400 to 300, over the 5 scans since 2025-03-15."


def test_a_shown_drift_becomes_an_open_event(tmp_path):
    config, metadata = Config(), MetaData()
    config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY))
    reading = {"values": {"phantom_snr": 301}, "drifting": {"phantom_snr": MESSAGE}}
    baseline = {"kind": "SCANNER", "scanner": "mr1", "route": "none"}
    report = {"route": "none", "verdict": "review", "status": "final", "is_current": True}
    with create_engine(f"sqlite:///{tmp_path / 'db'}").begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0009")
        metadata.reflect(connection)
        for table, row in (
            ("baselines", baseline | {"id": "a", "protocol": "daily", "drift": "review"}),
            ("baselines", baseline | {"id": "b", "protocol": "weekly"}),
            ("reports", report | {"id": "r", "document": "{}"}),
            (
                "baseline_scans",
                {
                    "report_id": "r",
                    "baseline_id": "a",
                    "study_key": "s",
                    "reading": json.dumps(reading),
                },
            ),
        ):
            connection.execute(metadata.tables[table].insert().values(row))
    with Session(open_database(tmp_path / "db")) as session:
        (event,) = list_events(session)
    assert (event.protocol, event.severity, event.outcome) == ("daily", "review", None)
    assert (event.started_on, event.shifts[0].message) == (date(2025, 3, 15), MESSAGE)
