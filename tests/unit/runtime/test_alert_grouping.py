"""Grouping and repetition of alerts. Defaults: group 10 s, repeat 24 h."""

import json

import pytest
from sqlalchemy import select

from scanwarden.storage.tables import DeliveryRow
from tests.support.dicom import build_axial_series, build_uids

GAP = [0, 1, 2, 4, 5]


@pytest.fixture
def service(start_service, webhook):
    webhook.start()
    channels = [{"name": "physics", "url": webhook.url}]
    return start_service(alerts={"channels": channels, "weekly_digest": False})


def count_notices(service):
    """Return the number of findings in each queued alert."""
    with service.data.transaction() as session:
        contents = session.scalars(select(DeliveryRow.content))
        return [len(json.loads(content)["notices"]) for content in contents]


def test_findings_within_the_group_interval_make_one_alert_for_each_scanner(service):
    for number, serial in enumerate("778"):
        service.receive(build_axial_series(GAP, DeviceSerialNumber=serial, **build_uids(number)))
    service.advance(31)
    service.advance(9.9)
    assert count_notices(service) == []
    service.advance(0.2)
    assert sorted(count_notices(service)) == [1, 2]


def test_a_persistent_fault_is_repeated_only_after_the_repeat_interval(service):
    contradiction = {
        "DeviceSerialNumber": "7",
        "MagneticFieldStrength": 3,
        "ImagingFrequency": 63.9,
    }
    alert_counts = []
    for number, hours in enumerate([23, 2, 1]):
        service.receive(build_axial_series(range(2), **contradiction, **build_uids(number)))
        service.advance(31)
        service.advance(3600 * hours)
        alert_counts.append(len(count_notices(service)))
    assert alert_counts == [1, 1, 2]
