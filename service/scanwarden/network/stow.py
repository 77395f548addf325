"""Stores objects in a DICOMweb service."""

import uuid
from collections.abc import Sequence

import httpx

from scanwarden.errors import PeerError, PeerRefusalError
from scanwarden.network.dicom_client import is_permanent_failure
from scanwarden.network.tls import create_client_context
from scanwarden.settings import Settings
from scanwarden.settings.network import Destination

DICOM_JSON = "application/dicom+json"
# Failed SOP Sequence and Other Failures Sequence (PS3.18 10.5.3), and each item's Failure Reason.
_FAILURE_TAGS, _REASON_TAG = ("00081198", "0008119A"), "00081197"
_PROCESSING_FAILURE = 0x0110
_ALREADY_EXISTS = 45070  # of Azure's DICOM service
_REFUSING_STATUSES = (400, 409, 413, 415)
_TIMEOUT = httpx.Timeout(120, connect=10)


def encode_multipart(files: Sequence[bytes]) -> tuple[bytes, dict[str, str]]:
    """Return the body and headers of a STOW-RS request with `files`."""
    boundary = uuid.uuid4().hex
    part_header = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
    body = b"".join(part_header + file + b"\r\n" for file in files) + f"--{boundary}--\r\n".encode()
    content_type = f'multipart/related; type="application/dicom"; boundary={boundary}'
    return body, {"Content-Type": content_type, "Accept": DICOM_JSON}


def stow_files(destination: Destination, settings: Settings, files: Sequence[bytes]) -> None:
    """Send `files` by STOW-RS. Raises `PeerError` unless each is stored or already exists."""
    response = _send_request(destination, settings, "POST", "", *encode_multipart(files))
    reasons = _read_failure_reasons(response)
    if failures := [reason for reason in reasons or () if reason != _ALREADY_EXISTS]:
        error = PeerRefusalError if all(map(is_permanent_failure, failures)) else PeerError
        raise error(f"The DICOMweb service refused an object, with reason {failures[0]:04X}.")
    if response.status_code == 202 and reasons is None:
        raise PeerError("The DICOMweb service answered 202, and not in DICOM JSON what it stored.")
    if not (reasons and response.status_code == 409):
        _check_response(response)


def probe_destination(destination: Destination, settings: Settings) -> None:
    """Test `destination` without storing anything, by searching for a nonexistent study."""
    query, headers = "?StudyInstanceUID=2.25.0", {"Accept": DICOM_JSON}
    _check_response(_send_request(destination, settings, "GET", query, None, headers))


def _read_failure_reasons(response: httpx.Response) -> list[int] | None:
    """Return the reason of each failure in the body, or None if it is not DICOM JSON."""
    try:
        body = response.json()
        (dataset,) = body if isinstance(body, list) else [body]
        items = [item for tag in _FAILURE_TAGS for item in dataset.get(tag, {}).get("Value") or ()]
        values = (item.get(_REASON_TAG, {}).get("Value") or [_PROCESSING_FAILURE] for item in items)
        return [int(value[0]) for value in values]
    except ValueError, TypeError, AttributeError, LookupError:
        return None


def _check_response(response: httpx.Response) -> None:
    status = response.status_code
    if response.is_success and "text/html" not in response.headers.get("content-type", ""):
        return
    summary = f"The DICOMweb service answered {status} {httpx.codes.get_reason_phrase(status)}"
    if status in _REFUSING_STATUSES:
        raise PeerRefusalError(f"{summary}: it does not take this object.")
    advice = "It may be overloaded" if status >= 500 else "Check its url and credentials"
    raise PeerError(f"{summary}, and stored nothing. {advice}.")


def _send_request(
    destination: Destination,
    settings: Settings,
    method: str,
    query: str,
    body: bytes | None,
    headers: dict[str, str],
) -> httpx.Response:
    password = destination.password.get_secret_value() if destination.password else ""
    if destination.token:
        headers = headers | {"Authorization": f"Bearer {destination.token.get_secret_value()}"}
    try:
        return httpx.request(
            method,
            f"{str(destination.url).rstrip('/')}/studies{query}",
            content=body,
            headers=headers,
            auth=(destination.username, password) if destination.username else None,
            verify=create_client_context(settings.tls),
            timeout=_TIMEOUT,
            trust_env=False,  # patient data must not go to a proxy that nobody chose for it
        )
    except httpx.HTTPError as error:
        cause = error if isinstance(error, httpx.ConnectError) else type(error).__name__
        raise PeerError(f"The DICOMweb service cannot be reached: {cause}.") from None
