"""The `scanwarden erase` command."""

import getpass
import json
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import ValidationError

from scanwarden.cli.options import Config, DataDir, HttpPort, Json, use_settings
from scanwarden.errors import InputError, InUseError

if TYPE_CHECKING:
    from scanwarden.settings import Settings
    from scanwarden.storage.erasure import Erasure

app = typer.Typer()


@app.command(name="erase")
def erase_patient_data(
    patient_id: Annotated[str | None, typer.Argument(help="The images' PatientID.")] = None,
    study: Annotated[
        str | None, typer.Option(metavar="UID", help="Only the study with this UID.")
    ] = None,
    report: Annotated[
        str | None, typer.Option(metavar="ID", help="Only the study that has this report.")
    ] = None,
    data_dir: DataDir = None,
    http_port: HttpPort = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Delete a patient's images, reports and decisions, whether or not the service runs."""
    from scanwarden.cli.client import send_request
    from scanwarden.storage.erasure import Erasure

    with use_settings(config, data_dir=data_dir, http_port=http_port) as settings:
        try:
            erasure = Erasure(patient_id=patient_id, study_uid=study, report_id=report)
        except ValidationError:
            raise InputError(
                "Give a patient ID, or for a patient without one --study or --report."
            ) from None
        count = None
        # --http-port alone selects the service. So does a locked or inaccessible directory.
        with suppress(InUseError, PermissionError):
            if (settings.storage.data_dir / "objects").is_dir() and (data_dir or http_port is None):
                is_explicit = data_dir is not None and http_port is None
                count = _erase_offline(settings, erasure, is_explicit=is_explicit)
        if count is None:
            count = int(send_request(settings, "/erasures", erasure.model_dump())["studies"])
    print(json.dumps({"studies": count}) if as_json else f"Studies erased: {count}.")


def _erase_offline(settings: Settings, erasure: Erasure, *, is_explicit: bool) -> int:
    """Erase in the data directory, which `is_explicit` if --data-dir alone selected it."""
    from scanwarden.cli.client import fetch_readiness_problems
    from scanwarden.runtime.erasure import erase_in_data_directory
    from scanwarden.storage.data_directory import open_data_directory
    from scanwarden.web.audit import AuditLog

    with open_data_directory(settings.storage) as data:
        # The directory may be a stale copy, and the running service would keep the patient.
        if not is_explicit and fetch_readiness_problems(settings) is not None:
            raise InputError(
                f"The service at {settings.http.local_url} does not use {data.spool.root}. Pass "
                "--http-port alone to erase in the service, or --data-dir alone for that directory."
            )
        study_count = erase_in_data_directory(data, erasure)
        entry = {"user": getpass.getuser(), "command": "erase", "studies": study_count}
        AuditLog(data.audit).write_entry(entry, is_change=True)
    return study_count
