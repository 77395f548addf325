"""How each response of a DICOMweb service is classified (PS3.18 10.5.3)."""

import pytest

from scanwarden.errors import PeerError, PeerRefusalError
from scanwarden.network.stow import stow_files
from scanwarden.settings.network import Destination

FAILED, OTHER_FAILURES, STORED = "00081198", "0008119A", "00081199"


def build_sequence(tag, *reasons):
    items = [{"00081197": {"vr": "US", "Value": [reason]}} for reason in reasons]
    return {tag: {"vr": "SQ"} | ({"Value": items} if items else {})}


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (200, None, None),
        (409, build_sequence(FAILED, 45070), None),
        (202, build_sequence(FAILED) | build_sequence(STORED, 0xB000), None),
        (202, build_sequence(OTHER_FAILURES, 0xC000), PeerRefusalError),
        (202, build_sequence(FAILED, 45070, 0x0122), PeerRefusalError),
        (202, None, PeerError),
        (200, build_sequence(FAILED, 0xA900), PeerRefusalError),
        (409, build_sequence(FAILED, 0xA700), PeerError),
        (409, None, PeerRefusalError),
        (401, None, PeerError),
        (503, {"detail": "busy"}, PeerError),
    ],
)
def test_a_response_is_a_success_a_refusal_or_a_retryable_error(
    status, body, expected, webhook, settings
):
    webhook.status, webhook.response = status, body
    webhook.start()
    try:
        stow_files(Destination(name="web", url=webhook.url), settings, [b"DICM"])
    except PeerError as error:
        raised = type(error)
    else:
        raised = None
    assert raised is expected
