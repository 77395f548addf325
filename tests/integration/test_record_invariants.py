"""Random operations, checked against a model of each image's patient and of the decisions.

The invariants: a result belongs to the patient in its images; the same images keep their result;
erasure and expiry are complete; a step of the wall clock changes nothing.
"""

import os
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, assume, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from pydicom import dcmread, uid

from scanwarden.pipeline.settings import load_settings
from scanwarden.runtime.erasure import erase_in_service
from scanwarden.schemas.report import Report, StudyReport
from scanwarden.schemas.review import Decision
from scanwarden.settings.network import Destination
from scanwarden.storage import tables as t
from scanwarden.storage.decisions import record_decision
from scanwarden.storage.erasure import Erasure
from scanwarden.storage.studies import compute_patient_id_key
from scanwarden.workers.pool import WorkerPool
from tests.support.records import build_series, copy_images, find_traces, identify_patient
from tests.support.stepped_service import FakeTime, SteppedService

DAY_SECONDS = 86400
# The study, the series, and the patients that it may be sent as. The first and the third have the
# same UIDs and different pixels.
SCANS = (
    ("1.1", "1.1.1", "AB"),
    ("1.1", "1.1.2", "AB"),
    ("1.1", "1.1.1", "CD"),
    ("1.2", "1.2.1", "AC"),
)
INDEX_SETS = ({0, 1, 2, 3}, {0, 1, 3}, {2})
SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.RLELossless)


def build_images(scan_index, patient, indices, syntax):
    study_uid, series_uid, _ = SCANS[scan_index]
    uids = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
    images = [
        image
        for index in sorted(indices)
        for image in build_series(
            patient,
            depths=[5 * index],
            pixels=np.full((4, 4), scan_index),
            SOPInstanceUID=f"1.9.{index}",
            **uids,
        )
    ]
    return copy_images(images, syntax)


@dataclass
class ExpectedRecord:
    """The expected state of one scan for one patient."""

    stored_indices: set = field(default_factory=set)
    reported_count: int = 0
    is_expired: bool = False
    is_rejected: bool = False
    report_id: str | None = None  # None where a new report is due


class RecordStateMachine(RuleBasedStateMachine):
    def __init__(self, archive, readers):
        super().__init__()
        self.archive, self.readers, self.time = archive, readers, FakeTime()
        self.directory = tempfile.TemporaryDirectory()
        self.root = Path(self.directory.name)
        flags = {
            "storage": {"data_dir": self.root, "min_free_mb": 0},
            "assembly": {"study_settle_seconds": 30},
        }
        destination = Destination(**archive.peer, objects=["sr"], verdicts=["skipped", "fail"])
        self.settings = load_settings(flags=flags).model_copy(
            update={"destinations": (destination,)}
        )
        self.service = SteppedService(self.settings, self.time, readers)
        self.records, self.erased_patients, self.identified_patients = {}, set(), set()
        self.checked_count = 0
        archive.stop()
        archive.received.clear()

    def teardown(self):
        self.service.close()
        self.directory.cleanup()

    @rule(
        scan_index=st.sampled_from(range(len(SCANS))),
        patient_index=st.sampled_from((0, 1)),
        indices=st.sampled_from(INDEX_SETS),
        syntax=st.sampled_from(SYNTAXES),
        should_crash=st.booleans(),
    )
    def send_images(self, scan_index, patient_index, indices, syntax, should_crash):
        """Send images: a first send, a resend, a late image or a correction, by the state."""
        patient, other = (
            SCANS[scan_index][2][patient_index],
            SCANS[scan_index][2][1 - patient_index],
        )
        previous = self.records.get((scan_index, other))
        if previous and previous.stored_indices:
            assume(not previous.is_expired and (scan_index, patient) not in self.records)
            indices = indices | previous.stored_indices
            self.records[scan_index, patient] = ExpectedRecord(is_rejected=previous.is_rejected)
            del self.records[scan_index, other]
        record = self.records.setdefault((scan_index, patient), ExpectedRecord())
        has_new_image = not indices <= record.stored_indices
        record.stored_indices |= indices
        if has_new_image and len(record.stored_indices) >= record.reported_count:
            record.reported_count, record.is_expired, record.report_id = (
                len(record.stored_indices),
                False,
                None,
            )
        self.identified_patients.add(patient)
        self.service.receive(build_images(scan_index, patient, indices, syntax))
        if should_crash:
            self.restart(0)

    @precondition(lambda self: self.records)
    @rule(data=st.data(), decision=st.sampled_from(("rejected", "accepted")))
    def record_decision(self, data, decision):
        record = self.records[data.draw(st.sampled_from(sorted(self.records)))]
        record.is_rejected = decision == "rejected"
        with self.service.data.transaction() as session:
            record_decision(
                session,
                record.report_id,
                Decision(decision=decision, user="ada", decided_at=datetime.now(UTC)),
            )

    @precondition(lambda self: self.records)
    @rule(data=st.data())
    def erase_patient(self, data):
        patient = data.draw(st.sampled_from(sorted({patient for _, patient in self.records})))
        erasure = Erasure(patient_id=identify_patient(patient)["PatientID"])
        erase_in_service(self.service.data, self.service.dispatcher, erasure)
        assert find_traces(self.root, patient) == []
        self.records = {key: record for key, record in self.records.items() if key[1] != patient}
        self.erased_patients.add(patient)
        self.identified_patients.discard(patient)

    @precondition(lambda self: self.erased_patients)
    @rule(data=st.data())
    def pull_an_erased_patient(self, data):
        patient = data.draw(st.sampled_from(sorted(self.erased_patients)))
        scan = next(index for index, scan in enumerate(SCANS) if patient in scan[2])
        self.service.receive(build_images(scan, patient, INDEX_SETS[0], SYNTAXES[0]), is_bulk=True)

    @precondition(lambda self: self.identified_patients)
    @rule()
    def expire_all_studies(self):
        self.time.advance(31 * DAY_SECONDS)
        self.service.run_until(lambda: not self.service.select(t.StudyRow, has_identifiers=True))
        for record in self.records.values():
            record.stored_indices, record.is_expired = set(), True
        self.identified_patients.clear()

    @rule(seconds=st.sampled_from((-400 * DAY_SECONDS, -3600, 31 * DAY_SECONDS, 400 * DAY_SECONDS)))
    def step_the_wall_clock(self, seconds):
        self.time.wall_seconds += seconds

    @rule(seconds=st.sampled_from((0, -DAY_SECONDS, 90 * DAY_SECONDS)))
    def restart(self, seconds):
        self.service.close()
        self.time.wall_seconds += seconds
        self.time.monotonic_seconds = 0
        self.service = SteppedService(self.settings, self.time, self.readers)

    @rule()
    def toggle_the_pacs(self):
        self.archive.stop() if self.archive.is_running else self.archive.start()

    @invariant()
    def assert_record_is_consistent(self):
        service = self.service
        service.run_until(service.is_settled)
        if self.archive.is_running:
            service.run_until(lambda: not service.select(t.DeliveryRow, state="waiting"))
        self._check_reports()
        self._check_conflicts()
        self._check_deliveries()
        for patient in set("ABCD") - self.identified_patients:
            assert find_traces(self.root, patient) == []
        assert len(list(self.root.glob("objects/*/*"))) == sum(
            len(r.stored_indices) for r in self.records.values()
        )

    def _check_reports(self):
        entries = self.service.select(t.WorklistRow, is_study=False)
        assert len(entries) == len(self.records)
        for (scan_index, patient), record in self.records.items():
            entry, report = self._find_entry(entries, scan_index, patient)
            if record.report_id is None:
                record.report_id = report.id
            assert (report.id, report.source.instances) == (record.report_id, record.reported_count)
            assert (entry.decision == "rejected") == record.is_rejected
            patient_ids = {dcmread(self.root / "results" / report.files["sr"]).PatientID}
            if not record.is_expired:
                patient_ids |= {dcmread(self.root / path).PatientID for path in report.source.paths}
                patient_ids.add(self.service.select(t.StudyRow, key=entry.study_key)[0].patient_id)
            assert patient_ids == {"" if record.is_expired else f"ID-Pt{patient}x"}

    def _find_entry(self, entries, scan_index, patient):
        study_uid, series_uid, _ = SCANS[scan_index]
        id_key = compute_patient_id_key(identify_patient(patient)["PatientID"])
        (study,) = self.service.select(t.StudyRow, uid=study_uid, patient_id_key=id_key)
        pairs = (
            (
                entry,
                Report.model_validate_json(
                    self.service.select(t.ReportRow, id=entry.id)[0].document
                ),
            )
            for entry in entries
            if entry.study_key == study.key
        )
        (pair,) = (pair for pair in pairs if pair[1].source.series_uids == (series_uid,))
        return pair

    def _check_conflicts(self):
        counts = Counter(
            uid
            for uid, _ in {(SCANS[scan_index][0], patient) for scan_index, patient in self.records}
        )
        rows = self.service.select(t.StudyReportRow, is_current=True)
        studies = [StudyReport.model_validate_json(row.document) for row in rows]
        assert Counter(study.study_uid for study in studies) == counts
        assert all(bool(study.findings) == (counts[study.study_uid] > 1) for study in studies)

    def _check_deliveries(self):
        """Assert that each new result in the PACS names a patient who has that series."""
        expected = {
            (SCANS[scan_index][1], f"ID-Pt{patient}x") for scan_index, patient in self.records
        }
        for result in self.archive.received[self.checked_count :]:
            (series,) = result.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
            assert (series.SeriesInstanceUID, result.PatientID) in expected
        self.checked_count = len(self.archive.received)
        # After an erasure, the same images are new ones.
        if not self.erased_patients:
            assert (
                len({result.SOPInstanceUID for result in self.archive.received})
                == self.checked_count
            )


def test_record_invariants_hold_under_random_operations(archive):
    examples = int(os.environ.get("STATEFUL_EXAMPLES", 5))
    options = settings(
        max_examples=examples, stateful_step_count=25, suppress_health_check=list(HealthCheck)
    )
    with WorkerPool(1, 60) as readers:
        run_state_machine_as_test(lambda: RecordStateMachine(archive, readers), settings=options)
