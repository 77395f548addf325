"""Retry intervals, and the end of a refused delivery."""

import pytest

from scanwarden.errors import PeerRefusalError, ScanwardenError
from scanwarden.pipeline.settings import load_settings
from scanwarden.runtime.metrics import Metrics
from scanwarden.runtime.outbox import Outbox
from scanwarden.schemas.alert import DeliveryState
from scanwarden.storage.deliveries import add_delivery
from scanwarden.storage.tables import DeliveryRow


@pytest.fixture
def service(start_service):
    service = start_service()
    with service.data.transaction() as session:
        add_delivery(session, service.data.clock, "pacs", "sr", "content")
    return service


def attempt_delivery(service, error=None):
    """Run one outbox step against a sender that raises `error`, and return the delivery."""

    def send(content):
        if error:
            raise error
        return DeliveryState.DELIVERED

    with Outbox(service.data, {"pacs": send}, 10, Metrics(service.data, load_settings())) as outbox:
        outbox.run_step()
    return service.select(DeliveryRow)[0]


def test_the_retry_interval_doubles_up_to_its_maximum(service):
    error = ScanwardenError("It is down.")
    for count, interval in enumerate([2, 4, 8, 10, 10], 1):
        assert attempt_delivery(service, error).attempts == count
        service.advance(interval - 0.1)
        assert attempt_delivery(service, error).attempts == count
        service.advance(0.2)
    assert attempt_delivery(service).state == "delivered"


def test_a_refused_delivery_ends_after_three_attempts(service):
    states = []
    for _ in range(3):
        states.append(attempt_delivery(service, PeerRefusalError("It refuses.")).state)
        service.advance(11)
    assert states == ["waiting", "waiting", "refused"]
