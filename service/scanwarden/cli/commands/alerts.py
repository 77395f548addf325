"""The `scanwarden alerts` commands."""

import json
import logging
from typing import Annotated

import typer

from scanwarden.cli.options import EXIT_NEEDS_ATTENTION, Config, HttpPort, Json, use_settings
from scanwarden.errors import SettingsError
from scanwarden.schemas.alert import AlertStatus, Mute
from scanwarden.utils.times import format_time

app = typer.Typer(no_args_is_help=True, help="Show, mute and test the service's alerts.")


@app.command(name="status")
def show_status(http_port: HttpPort = None, as_json: Json = False, config: Config = None) -> None:
    """Show each scanner's mute state and each channel's backlog."""
    from scanwarden.cli.client import send_request

    with use_settings(config, http_port=http_port) as settings:
        status = AlertStatus.model_validate(send_request(settings, "/alerts"))
        if as_json:
            print(status.model_dump_json())
            return
        for mute in status.scanners:
            print(_format_mute(mute))
        for channel in status.channels:
            failures = f", after {channel.failed_attempts} failed attempts" * bool(channel.waiting)
            print(f"Channel {channel.destination}: {channel.waiting} waiting{failures}.")
        if not status.channels:
            print("No channel is configured, so no alert is sent.")


@app.command(name="mute")
def mute_scanner(
    scanner: Annotated[str, typer.Argument(help="The scanner's id, from `alerts status`.")],
    hours: Annotated[float, typer.Option(metavar="N", min=0, max=744, help="0 ends the mute.")],
    http_port: HttpPort = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Suppress a scanner's alerts during its maintenance."""
    from scanwarden.cli.client import send_request

    with use_settings(config, http_port=http_port) as settings:
        body = {"scanner": scanner, "hours": hours}
        mute = Mute.model_validate(send_request(settings, "/alerts/mute", body))
        print(mute.model_dump_json() if as_json else _format_mute(mute))


@app.command(name="test")
def check_channels(as_json: Json = False, config: Config = None) -> None:
    """Send a test alert to each channel. The service need not be running."""
    from scanwarden.runtime.alerts.channels import create_alert_senders
    from scanwarden.runtime.diagnostics import send_test_alert

    with use_settings(config) as settings:
        if not (senders := create_alert_senders(settings)):
            raise SettingsError(
                "The settings have no [[alerts.channels]]. Pass them with --config."
            )
        # No patient data is read here, so apprise may log why a channel fails.
        logging.disable(logging.NOTSET)
        logging.basicConfig(format="%(message)s")
        results = send_test_alert(senders)
        for name, is_delivered in results.items():
            line = f"Channel {name}: {'delivered' if is_delivered else 'not delivered'}."
            print(json.dumps({"channel": name, "delivered": is_delivered}) if as_json else line)
    if not all(results.values()):
        raise typer.Exit(EXIT_NEEDS_ATTENTION)


def _format_mute(mute: Mute) -> str:
    until = mute.muted_until
    state = f"muted until {format_time(until, with_zone=True)}" if until else "not muted"
    return f"Scanner {mute.scanner}: {state}."
