"""Sends the results of final reports to each destination."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from io import BytesIO

from pydicom import dcmread
from sqlalchemy.orm import Session

from scanwarden.checks.definitions import DEVIATION
from scanwarden.errors import SourceMissingError
from scanwarden.network.dicom_client import store_datasets
from scanwarden.network.stow import stow_files
from scanwarden.outputs.evidence import has_expired_identifiers
from scanwarden.outputs.kos import select_noted_faults
from scanwarden.pipeline.registry import ANALYZERS
from scanwarden.runtime.documents import encode_results, load_report_context
from scanwarden.runtime.exam_documents import encode_exam_object, load_exam_context
from scanwarden.schemas.alert import DeliveryState
from scanwarden.schemas.report import CheckStatus, Report, StudyReport, Verdict
from scanwarden.settings import Settings
from scanwarden.settings.network import Destination, ResultKind
from scanwarden.storage.clock import ServiceClock
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.deliveries import add_delivery
from scanwarden.storage.files import get_result_paths
from scanwarden.storage.reports import (
    get_current_study_report,
    get_report,
    get_reports,
    get_study_key,
)
from scanwarden.storage.stacks import has_expired_images, is_pulled, load_stack
from scanwarden.utils.filesystem import write_durably

_ROUTINE_ANALYZERS = {item.name for item in ANALYZERS if not item.is_pass_published}


def queue_results(
    session: Session,
    clock: ServiceClock,
    reports: Iterable[Report],
    destinations: Sequence[Destination],
) -> None:
    """Queue the DICOM results of the final `reports` for the `destinations` that accept them."""
    # Without an SR, the source has no UIDs by which a result could join its study.
    for report in (report for report in reports if destinations and "sr" in report.files):
        is_missing = {
            ResultKind.SEG: "segmentation" not in report.files,
            ResultKind.KOS: not select_noted_faults(report),
            ResultKind.EXAM_PDF: True,
        }
        was_pulled = is_pulled(session, report.id)
        for destination in destinations:
            accepts_source = destination.include_pulled or not was_pulled
            if accepts_source and _select_delivery_verdict(report) in destination.verdicts:
                for kind in (
                    k for k in dict.fromkeys(destination.objects) if not is_missing.get(k)
                ):
                    content = f"{report.id} {kind}"
                    add_delivery(session, clock, destination.name, kind, content, report.id)


def queue_exam_summaries(
    session: Session,
    clock: ServiceClock,
    studies: Iterable[StudyReport],
    destinations: Sequence[Destination],
) -> None:
    """Queue a summary of each of the final `studies` for the `destinations` that take them."""
    destinations = [item for item in destinations if ResultKind.EXAM_PDF in item.objects]
    for study in studies if destinations else ():
        members = get_reports(session, [entry.id for entry in study.reports])
        # One member supplies the patient's attributes, and ties the delivery to the exam.
        anchors = [report.id for report in members if "sr" in report.files]
        anchors.sort(key=lambda id: (has_expired_images(session, id), id))
        was_pulled = all(is_pulled(session, report.id) for report in members)
        for destination in destinations if anchors else ():
            accepts_source = destination.include_pulled or not was_pulled
            if accepts_source and study.verdict in destination.verdicts:
                kind = ResultKind.EXAM_PDF
                content = f"{anchors[0]} {kind} {study.id}"
                add_delivery(session, clock, destination.name, kind, content, anchors[0])


def _select_delivery_verdict(report: Report) -> Verdict:
    """A pass of a routine series counts as skipped, or every series would add objects to a PACS."""
    is_routine = report.analyzer in _ROUTINE_ANALYZERS
    passed = (check.name for check in report.list_checks(CheckStatus.PASSED))
    if report.verdict is Verdict.PASS and is_routine and DEVIATION.code not in passed:
        return Verdict.SKIPPED
    return report.verdict


class Publisher:
    """The `Sender` for one destination. It encodes and sends in `pool`, a separate process."""

    def __init__(
        self, data: DataDirectory, destination: Destination, settings: Settings, pool: Executor
    ) -> None:
        self._data, self._destination, self._settings = data, destination, settings
        self._pool = pool

    def __call__(self, content: str) -> DeliveryState:
        """Send the result that `content` names: "<report id> <kind> [<study report id>]"."""
        report_id, name, *study_report_id = content.split()
        if (kind := ResultKind(name)) is ResultKind.EXAM_PDF:
            return self._send_exam_summary(report_id, *study_report_id)
        paths = [self._data.spool.root / path for path in get_result_paths(report_id, kind)]
        if not all(path.is_file() for path in paths):
            with Session(self._data.database) as session:
                context = load_report_context(session, self._data, report_id)
                is_expired = has_expired_images(session, report_id)
            if "sr" not in context.report.files or not (context.stack or is_expired):
                return DeliveryState.SUPERSEDED
            try:
                files = self._pool.submit(encode_results, context, kind).result()
            except SourceMissingError:
                return DeliveryState.EXPIRED
            # Hold the lock, so that no identified file is written after an erasure or correction.
            with self._data.transaction() as session:
                if "sr" not in get_report(session, report_id).files:
                    return DeliveryState.SUPERSEDED
                for path, file in zip(paths, files, strict=True):
                    write_durably(path, file)
        return self._send_files([path.read_bytes() for path in paths])

    def _send_exam_summary(self, report_id: str, study_report_id: str) -> DeliveryState:
        """It is encoded for each attempt, so no file with identifiers needs to expire."""
        with Session(self._data.database) as session:
            study_key = get_study_key(session, report_id) or ""
            current = get_current_study_report(session, study_key)
            if not current or current.id != study_report_id:
                return DeliveryState.SUPERSEDED
            if has_expired_images(session, report_id):
                return DeliveryState.EXPIRED
            stack = load_stack(session, report_id, self._data.spool.root)
            context = load_exam_context(session, study_key)
        if stack is None:
            return DeliveryState.SUPERSEDED
        try:
            file = self._pool.submit(encode_exam_object, context, study_report_id, stack).result()
        except SourceMissingError:
            return DeliveryState.EXPIRED
        return self._send_files([file])

    def _send_files(self, files: Sequence[bytes]) -> DeliveryState:
        return self._pool.submit(_send_files, files, self._destination, self._settings).result()

    def close(self) -> None:
        """Shut down the pool, and cancel its pending work."""
        self._pool.shutdown(cancel_futures=True)


def _send_files(
    files: Sequence[bytes], destination: Destination, settings: Settings
) -> DeliveryState:
    datasets = [dcmread(BytesIO(file)) for file in files]
    if any(map(has_expired_identifiers, datasets)):
        return DeliveryState.EXPIRED
    if destination.url:
        stow_files(destination, settings, files)
    else:
        store_datasets(destination.peer, settings, datasets)
    return DeliveryState.DELIVERED
