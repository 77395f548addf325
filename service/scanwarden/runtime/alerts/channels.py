"""Sends alerts: to a plain webhook, or through apprise."""

import logging
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import httpx

from scanwarden.errors import PeerError, SettingsError
from scanwarden.network.tls import create_client_context
from scanwarden.runtime.alerts.messages import Alert
from scanwarden.runtime.outbox import Sender
from scanwarden.schemas.alert import DeliveryState
from scanwarden.schemas.report import Severity
from scanwarden.settings import Settings
from scanwarden.settings.network import TlsSettings
from scanwarden.settings.service import AlertChannel

# Takes the alert and its body. Returns whether it was delivered.
type Notifier = Callable[[Alert, str], bool]

# As with apprise's own messages, only `scanwarden alerts test` shows these.
_log_warning = logging.getLogger(__name__).warning
_NOTIFICATION_TYPES = {Severity.INFO: "info", Severity.REVIEW: "warning", Severity.FAIL: "failure"}


def create_alert_senders(settings: Settings) -> dict[str, Sender]:
    """Return a `Sender` for each alert channel, by name. Raise `SettingsError` for a bad URL."""
    http = settings.http
    own_url = http.build_url(socket.gethostname()) if http.host.is_unspecified else http.local_url
    base_url = str(settings.alerts.base_url or own_url).rstrip("/")
    return {
        c.name: partial(_send_alert, _create_notifier(c), base_url)
        for c in settings.alerts.channels
    }


def _create_notifier(channel: AlertChannel) -> Notifier:
    from apprise import Apprise, AppriseAsset

    # Without a mask, chat clients are told to fetch apprise's logo from the internet.
    asset = AppriseAsset(app_id="scanwarden", app_desc="scanwarden", image_url_mask="")
    apprise, url = Apprise(asset=asset), channel.url.get_secret_value().strip()
    # apprise recognizes native Slack and Teams URLs. Any other HTTP URL is a plain webhook.
    if apprise.add([url]):
        return lambda alert, body: bool(
            apprise.notify(
                body, alert.title, _NOTIFICATION_TYPES[alert.severity], body_format="text"
            )
        )
    with suppress(httpx.InvalidURL):
        if (webhook := httpx.URL(url)).scheme in ("http", "https") and webhook.host:
            return partial(_post_to_webhook, webhook)
    raise SettingsError(
        f"Invalid settings. The url of the alert channel {channel.name} is not one that "
        "apprise knows. docs/how-to/configure-alerts.md has examples."
    )


def _post_to_webhook(url: httpx.URL, alert: Alert, body: str) -> bool:
    """Post the alert as JSON. apprise's JSON notifier would drop the query string of `url`."""
    payload: dict[str, object] = {
        "version": "1.0",
        "title": alert.title,
        "message": body,
        "attachments": [],
        "type": _NOTIFICATION_TYPES[alert.severity],
        "scanner": alert.scanner,
        "is_digest": alert.is_digest,
    }
    try:
        ssl_context = create_client_context(TlsSettings())  # the system's certificate authorities
        response = httpx.post(url, json=payload, timeout=10, verify=ssl_context)
    except httpx.HTTPError as error:
        _log_warning(f"The webhook cannot be reached: {type(error).__name__}, {error}")
        return False
    if not response.is_success:
        _log_warning(f"The webhook answered {response.status_code} {response.reason_phrase}.")
    return response.is_success


def _send_alert(notify: Notifier, base_url: str, content: str) -> DeliveryState:
    alert = Alert.model_validate_json(content)
    if not notify(alert, alert.format_body(base_url)):
        raise PeerError(
            "The channel cannot be reached, or refuses. `scanwarden alerts test` says why."
        )
    return DeliveryState.DELIVERED
