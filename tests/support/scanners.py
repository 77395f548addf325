"""Send scans from named scanners to a `SteppedService`, and approve a stand-in baseline."""

import json
from itertools import count

from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.storage.tables import BaselineRow, BaselineVersionRow, ReportRow
from tests.support.records import build_series

_STUDY_NUMBERS = count(100)
PRISMA = {
    "Manufacturer": "SIEMENS",
    "ManufacturerModelName": "Prisma",
    "MagneticFieldStrength": 3,
    "SoftwareVersions": "syngo MR E11",
    "SeriesDescription": "T2 tra",
    "EchoTime": 10,
}


def configure_aliases(monkeypatch, matches):
    """Give the next service one `[[scanners]]` entry for each id and `match` in `matches`."""
    aliases = [{"id": scanner, "match": match} for scanner, match in matches.items()]
    monkeypatch.setenv("SCANWARDEN_SCANNERS", json.dumps(aliases))


def send_scan(service, serial=None, station=None, sender="PACS", **attributes):
    """Send a new study from a Prisma, and return the id of its final report."""
    number = next(_STUDY_NUMBERS)
    identity = {"DeviceSerialNumber": serial, "StationName": station}
    images = build_series(f"S{number}", number, **PRISMA | identity | attributes)
    for image in images:
        image.file_meta.SendingApplicationEntityTitle = sender
    service.receive(images)

    def wait_for_workers():
        """Block while they run, since polling the coordinator costs more CPU than the scan."""
        if service.data.spool.count_pending() or not service.dispatcher.is_idle:
            service.data.spool.wake_event.wait(1)
        return service.is_settled()

    service.run_until(wait_for_workers, seconds_per_step=300)
    (row,) = service.select(ReportRow, study_uid=f"1.{number}", is_current=True)
    return row.id


def approve_protocol(service, scanner, echo_time):
    """Store an approved protocol baseline of `scanner`, without a fit. Return the baseline's id."""
    (baseline,) = service.select(BaselineRow, scanner=scanner, kind=BaselineKind.PROTOCOL)
    (directory := service.data.baselines / f"{baseline.id}-v1").mkdir()
    text = f'name = "a"\napplies_to.protocol_name = "T2 tra"\nparameters.te_ms = {echo_time}'
    (directory / "protocol.toml").write_text(text)
    with service.data.transaction() as session:
        version = BaselineVersionRow(baseline_id=baseline.id, number=1, state=VersionState.ACTIVE)
        version.created_at = version.approved_at = 1e9
        version.scans, version.last_report = '{"used": [], "left_out": {}}', 0
        version.model_version, version.summary = f"te-{echo_time}", text
        session.add(version)
    return baseline.id
