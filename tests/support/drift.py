"""Stores SIMULATED phantom measurements in a `SteppedService`, without analyzing images."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from itertools import count
from unittest.mock import patch

import numpy as np

from scanwarden.runtime.baselines.enrollment import queue_initial_fits
from scanwarden.schemas.baseline import BaselineKind, BaselineObservation, VersionState
from scanwarden.schemas.report import Report, Route, Scanner, Source
from scanwarden.storage import baselines, drift_events
from scanwarden.storage.baseline_lookup import ensure_baseline
from scanwarden.storage.reports import add_report
from scanwarden.storage.tables import BaselineScanRow, BaselineVersionRow, ScannerRow, StudyRow

USUAL_SNR, LOW_SNR = 400, 300
_report_numbers = count()


def get_day(index):
    return date(2025, 1, 1) + timedelta(index)


class SimulatedScanner:
    """A scanner with one protocol, whose phantom is scanned on numbered days."""

    def __init__(self, service, scanner="ge-3f2a9c", name="East wing 3T"):
        self.service, self.id = service, scanner
        with service.data.transaction() as session:
            session.merge(ScannerRow(id=scanner, name=name))
            key = (BaselineKind.SCANNER, scanner, Route.NONE, "daily phantom")
            self.baseline_id = ensure_baseline(session, *key).id
        self.path = f"/api/v1/baselines/{self.baseline_id}"

    def add_scans(self, days, snr=USUAL_SNR, **report_fields):
        """Store a scan for each of `days` with 1% noise on `snr`, and wait for fits and checks."""
        settings = self.service.components.settings.baselines
        with self.service.data.transaction() as session:
            for day in days:
                value = snr * np.random.default_rng(abs(day)).normal(1, 0.01)
                report = self._store_scan(session, day, value, report_fields)
                queue_initial_fits(session, [report], settings)
                if not baselines.find_latest_version(session, self.baseline_id, "fitting"):
                    baselines.delete_old_scans(session, self.baseline_id, settings.max_scans)
        self.settle_reports()

    def settle_reports(self):
        """Run the queued fits in a thread, since a process would take seconds to start."""
        target = "scanwarden.runtime.baselines.fitter.WorkerPool"
        with patch(target, lambda *_: ThreadPoolExecutor(1)):
            for _ in range(2):
                self.service.run_until(
                    lambda: not self.service.select(BaselineVersionRow, state=VersionState.FITTING),
                    seconds_per_step=0,
                )

    def list_events(self):
        with self.service.data.transaction() as session:
            return drift_events.list_events(session)

    def _store_scan(self, session, day, snr, report_fields):
        clock, key = self.service.data.clock, f"drift-{next(_report_numbers)}"
        fields = {"verdict": "pass", "findings": (), "measurements": {}} | report_fields
        report = Report(
            id=key,
            created_at=clock.to_datetime(clock.now()),
            source=Source(paths=("a",), series_uids=(), instances=1, description="Daily phantom"),
            study_uid=None,
            scanner=Scanner(id=self.id, vendor="GE", model="Premier", field_t=3),
            status="final",
            supersedes=None,
            route="none",
            route_reason="",
            analyzer="phantom",
            versions={"scanwarden": "0"},
            **fields,
        )
        study = StudyRow(key=key, last_arrival=clock.now(), is_open=False, patient_name="Doe^Jane")
        add_report(session, report, session.merge(study))
        reading = BaselineObservation(
            acquired=f"{get_day(day)} 0730", parameters={}, values={"phantom_snr": snr}
        )
        session.add(
            BaselineScanRow(
                report_id=key,
                baseline_id=self.baseline_id,
                study_key=key,
                reading=reading.model_dump_json(),
            )
        )
        return report
