"""The weekly digest, and the reasons for attention that it shares with the Scanners page."""

import json
from datetime import datetime, timedelta

import pytest
from sqlalchemy import select

from scanwarden.storage.mutes import mute_scanner
from scanwarden.storage.tables import DeliveryRow
from tests.support.drift import LOW_SNR, SimulatedScanner
from tests.support.stepped_service import FakeTime, SteppedService

DAY_SECONDS = 86400


@pytest.fixture
def start_scanner(start_service, webhook):
    def start(*channels, **alerts):
        named = [{"name": f"c{i}", "url": webhook.url} | c for i, c in enumerate(channels or [{}])]
        scanner = SimulatedScanner(start_service(alerts={"channels": named, **alerts}))
        advance_to(scanner.service, weekday=1)
        scanner.add_scans(range(2))
        return scanner

    return start


def advance_to(service, weekday=0):
    """Advance to 08:00 on the next `weekday`, where 0 is Monday."""
    now = datetime.fromtimestamp(service._time.time())  # noqa: DTZ006
    target = now.replace(hour=8, minute=0) + timedelta((weekday - now.weekday() - 1) % 7 + 1)
    service.advance(target.timestamp() - now.timestamp())


def list_digests(service):
    """Return the channel and the text of each digest in the outbox."""
    with service.data.transaction() as session:
        query = select(DeliveryRow.destination, DeliveryRow.content).order_by(DeliveryRow.id)
        return [row for row in session.execute(query) if json.loads(row.content)["is_digest"]]


def test_a_digest_has_the_released_fields_and_no_patient(start_scanner, webhook):
    webhook.start()
    scanner = start_scanner()
    scanner.add_scans(range(2, 20))
    scanner.add_scans(range(20, 24), LOW_SNR)
    advance_to(scanner.service)
    scanner.service.run_until(lambda: webhook.bodies, seconds_per_step=0)
    (body,) = webhook.bodies
    assert body.keys() >= {"version", "title", "message", "attachments", "type"}
    assert (body["title"], body["type"]) == (
        "scanwarden info: weekly digest on East wing 3T",
        "info",
    )
    for text in ("24 exams, 0 flagged", "drifted since 2025-01-21", "sent nothing for", "No ACR"):
        assert text in body["message"]
    assert not any(text in str(body).lower() for text in ("jane", "daily phantom"))


def test_a_digest_is_sent_once_a_week_across_clock_steps_and_restarts(start_scanner, readers):
    service = start_scanner().service
    advance_to(service)
    for step_days in (21, -21, -7, 7):
        service._time.wall_seconds += step_days * DAY_SECONDS
        service.advance(3600)
    counts = [len(list_digests(service))]
    for downtime_days in (0, 7, 0):
        fake_time = FakeTime()
        fake_time.wall_seconds = service._time.time() + downtime_days * DAY_SECONDS
        service.close()
        service = SteppedService(service.components.settings, fake_time, readers)
        service.advance(61)
        counts.append(len(list_digests(service)))
    advance_to(service)
    digests = list_digests(service)
    service.close()
    assert [*counts, len(digests)] == [1, 1, 2, 2, 3]
    assert "No exam was received" in digests[-1].content


def test_a_mute_postpones_the_digest_and_filters_select_its_channels(start_scanner):
    scanner = start_scanner(
        {},
        {"min_severity": "fail"},
        {"min_severity": "fail", "digest": True},
        {"digest": False},
        {"scanners": ["West*"], "digest": True},
    )
    service = scanner.service
    with service.data.transaction() as session:
        mute_scanner(session, service.data.clock, scanner.id, 7 * 24, ())
    advance_to(service)
    assert list_digests(service) == []
    advance_to(service, weekday=2)
    assert [row.destination for row in list_digests(service)] == ["c0", "c2"]


def test_the_digest_can_be_disabled(start_scanner):
    service = start_scanner(weekly_digest=False).service
    advance_to(service)
    assert list_digests(service) == []
