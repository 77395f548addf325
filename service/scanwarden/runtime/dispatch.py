"""Submits queued stacks to the workers, and stores the resulting reports."""

import math
import time
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from scanwarden.analysis.common_definitions import FAILED
from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.errors import DiskFullError
from scanwarden.imaging.stack import Stack
from scanwarden.pipeline.reporting import compute_report_id
from scanwarden.runtime.baselines.enrollment import enroll_scan, remove_samples
from scanwarden.runtime.baselines.site import load_site
from scanwarden.runtime.idle_timer import IdleTimer
from scanwarden.runtime.metrics import Metrics
from scanwarden.runtime.protocols.scanner_changes import reassign_exams
from scanwarden.runtime.settling import confirm_pause, update_study_report
from scanwarden.schemas.baseline import BaselineKind
from scanwarden.schemas.report import Status
from scanwarden.settings import Settings
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.decisions import inherit_decision
from scanwarden.storage.equipment.aliases import apply_aliases
from scanwarden.storage.equipment.matching import link_report, match_source
from scanwarden.storage.phantom_qa import record_phantom_scan
from scanwarden.storage.reports import add_report, find_last_final_report
from scanwarden.storage.scanners import get_assigned_name
from scanwarden.storage.stacks import list_merged_reports
from scanwarden.storage.studies import reopen_conflicting_studies
from scanwarden.storage.tables import ScannerSourceRow, SeriesRow, StackRow, StackState, StudyRow
from scanwarden.utils.logs import log
from scanwarden.workers.factory import Workers
from scanwarden.workers.jobs import Job, JobRequest, JobResult

_FULL_DISK_PAUSE_SECONDS = 5


class _RunningJob(NamedTuple):
    job: Job
    stack: Stack
    fingerprint: str | None
    started_at: float
    report_id: str


class Dispatcher:
    """Runs analysis jobs for queued stacks. Construction requeues interrupted jobs."""

    def __init__(
        self,
        data: DataDirectory,
        settings: Settings,
        protocols: Sequence[AcquisitionProtocol],
        workers: Workers,
        metrics: Metrics,
    ) -> None:
        self._data, self._settings, self._workers, self._metrics = data, settings, workers, metrics
        self._protocols = protocols
        self._jobs: dict[int, _RunningJob] = {}
        self._abandoned: set[int] = set()
        self._held: set[int] = set()  # finished, but their senders have not paused
        self._paused_until = 0.0
        _requeue_stacks(data)
        with data.transaction() as session:
            reassign_exams(session, apply_aliases(session, data.baselines, settings.scanners))

    def start_jobs(self) -> float:
        """Start one job per free worker, live scans first. The database is the queue.

        Return the seconds until the next attempt, if no other event occurs.
        """
        if (delay := self._paused_until - time.monotonic()) > 0:
            return delay
        with Session(self._data.database) as session, session.begin():
            query = select(StackRow).filter_by(state=StackState.QUEUED)
            query = query.where(StackRow.id.not_in(self._jobs)).join(StudyRow)
            query = query.order_by(StudyRow.is_bulk, StackRow.id)
            free_count = max(self._workers.count - self.active_job_count, 0)
            for row in session.scalars(query.limit(free_count)).all():
                stack = Stack.model_validate_json(row.record)
                # The row id keeps report ids unique if a retired stack reappears.
                overrides = {"root": self._data.spool.root, "key": f"{row.id}-{stack.key}"}
                stack = stack.model_copy(update=overrides | {"study_key": row.study_key})
                published = find_last_final_report(session, row.report_id)
                previous_sr = published and published.files.get("sr")
                scanner = self._match_source(session, stack).scanner
                site = load_site(
                    session, self._data, self._protocols, scanner, stack, row.report_id
                )
                ids = {model.scanner for model in (*site.baselines, *site.other_scanners)}
                names = {id: get_assigned_name(session, id) or id for id in ids}
                request = JobRequest(
                    scan=stack,
                    settings=self._settings,
                    site=replace(site, scanner_names=names),
                    supersedes=row.report_id,
                    output_directory=self._data.results,
                    samples_directory=self._data.samples if scanner else None,
                    previous_sr=self._data.results / previous_sr if previous_sr else None,
                )
                job = Job(self._workers, request)
                job.future.add_done_callback(lambda _: self._data.spool.wake_event.set())
                new_id, now = compute_report_id(stack, row.report_id), time.monotonic()
                self._jobs[row.id] = _RunningJob(job, stack, row.fingerprint, now, new_id)
                row.state = StackState.RUNNING
        return math.inf

    @property
    def is_idle(self) -> bool:
        """Whether no job is running or awaiting collection."""
        return not self._jobs

    @property
    def active_job_count(self) -> int:
        """The number of jobs, except the finished ones whose results wait for a pause."""
        return len(self._jobs) - len(self._held)

    def list_running_reports(self) -> list[str]:
        """Return the ids of the reports whose files may be on disk, and that will be stored."""
        return [job.report_id for id, job in self._jobs.items() if id not in self._abandoned]

    def abandon_jobs(self, study_keys: Collection[str]) -> list[Future[JobResult]]:
        """Discard the results of the erased `study_keys`. Return their running jobs' futures."""
        ids = [id for id, running in self._jobs.items() if running.stack.study_key in study_keys]
        self._abandoned.update(ids)
        return [self._jobs[id].job.future for id in ids]

    def collect_reports(self, timer: IdleTimer) -> None:
        """Store the results of finished jobs. On a full disk, requeue the stack and pause."""
        for stack_id, (job, stack, fingerprint, started_at, _) in list(self._jobs.items()):
            if not job.future.done():
                continue
            if stack_id not in self._held:
                self._metrics.analysis_seconds.observe(time.monotonic() - started_at)
                self._held.add(stack_id)
            with Session(self._data.database) as session, session.begin():
                if not confirm_pause(session, timer, self._settings.assembly, stack):
                    continue
            try:
                self._save_result(stack_id, stack, fingerprint, job.result())
            except DiskFullError as error:
                log.error("analysis_postponed", error=error)
                _requeue_stacks(self._data, id=stack_id)
                self._paused_until = time.monotonic() + _FULL_DISK_PAUSE_SECONDS
            del self._jobs[stack_id]
            self._held.discard(stack_id)
            self._abandoned.discard(stack_id)

    def _match_source(self, session: Session, stack: Stack) -> ScannerSourceRow:
        return match_source(session, self._data.baselines, stack.equipment, self._settings.scanners)

    def _save_result(
        self, stack_id: int, stack: Stack, fingerprint: str | None, result: JobResult
    ) -> None:
        report = result.report
        files = {name: Path(path) for name, path in report.files.items()}
        with Session(self._data.database) as session, session.begin():
            # SQLite may give the id of an erased stack to a new one.
            row = None if stack_id in self._abandoned else session.get(StackRow, stack_id)
            if row and row.report_id == report.id:
                return  # an earlier commit succeeded, but its acknowledgment was lost
            # The patient was erased, or more images arrived, during the analysis.
            if row is None or row.fingerprint != fingerprint:
                for path in files.values():
                    path.unlink(missing_ok=True)
                remove_samples(self._data, [report.id])
                return
            # The record's id replaces the worker's. A merge may have changed it during the job.
            source = self._match_source(session, stack)
            scanner = report.scanner.model_copy(update={"id": source.scanner})
            report = report.model_copy(update={"scanner": scanner})
            result = result._replace(report=report)
            # Bare names keep working when the data directory is moved or restored elsewhere.
            names = {name: path.name for name, path in files.items()}
            study = session.get_one(StudyRow, row.study_key)
            provisional = report.model_copy(update={"status": Status.PROVISIONAL, "files": names})
            add_report(session, provisional, study, result.details)
            link_report(session, report, source)
            observation = result.observations.get(BaselineKind.SCANNER)
            record_phantom_scan(session, report, observation.acquired_on if observation else None)
            row.state, row.report_id = StackState.PROVISIONAL, report.id
            if any(finding.code == FAILED.code for finding in report.findings):
                row.fingerprint = None
            update_study_report(
                session, study, self._protocols, Status.PROVISIONAL, self._data.results
            )
            reopen_conflicting_studies(session, study)
            max_scans = self._settings.baselines.max_scans
            obsolete_ids = enroll_scan(session, self._data, result, stack, max_scans)
            inherit_decision(session, study.key, report, list_merged_reports(session, row))
            arrival = max(session.get_one(SeriesRow, key).last_arrival for key in row.series_keys)
        remove_samples(self._data, obsolete_ids)
        self._metrics.verdict_seconds.observe(self._data.clock.now() - arrival)
        log.info("report_provisional", report=report.id, route=report.route, verdict=report.verdict)


def _requeue_stacks(data: DataDirectory, **filters: int) -> None:
    with Session(data.database) as session, session.begin():
        interrupted = update(StackRow).filter_by(state=StackState.RUNNING, **filters)
        session.execute(interrupted.values(state=StackState.QUEUED))
