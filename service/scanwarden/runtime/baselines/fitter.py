"""Fits baselines: protocols at once, and the others one at a time in a separate process."""

import os
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple, Self

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from scanwarden.analysis.candidates import Candidate
from scanwarden.analysis.site import BaselineModel
from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.reporting import describe_failure
from scanwarden.runtime.baselines.series_rules import find_version_in_use, load_version
from scanwarden.runtime.baselines.site import build_baseline_model
from scanwarden.schemas.baseline import (
    BaselineKind,
    BaselineObservation,
    VersionScans,
    VersionState,
)
from scanwarden.settings import Settings
from scanwarden.storage import baselines
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.tables import BaselineRow, BaselineScanRow, BaselineVersionRow
from scanwarden.training.monitoring_baselines import (
    FittedBaseline,
    save_scanner_baseline,
)
from scanwarden.training.population_baselines import fit_population_baseline
from scanwarden.training.protocol_baselines import fit_protocol_baseline
from scanwarden.utils.logs import log
from scanwarden.workers.pool import WorkerPool

_TIMEOUT_SECONDS = 3600
_NICENESS = 19


class _RunningFit(NamedTuple):
    key: tuple[str, int]
    pool: WorkerPool
    future: Future[FittedBaseline]


class Fitter:
    """Runs queued fits. One that a shutdown interrupts stays `fitting`, and is restarted."""

    def __init__(self, data: DataDirectory, settings: Settings) -> None:
        self._data, self._settings = data, settings
        self._running: _RunningFit | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._running:
            self._running.pool.shutdown(cancel_futures=True)

    def run_step(self) -> None:
        """Store the result of a finished fit and start the next one, without blocking."""
        if self._running and self._running.future.done():
            self._store_result(self._running)
            self._running.pool.shutdown()
            self._running = None
        with Session(self._data.database) as session, session.begin():
            for version in session.scalars(_select_queued(is_protocol=True)).all():
                fit_protocol_version(session, self._data, version)
        if self._running is None:
            self._running = self._start_next_fit()

    def _start_next_fit(self) -> _RunningFit | None:
        with Session(self._data.database) as session:
            if (version := session.scalars(_select_queued(is_protocol=False)).first()) is None:
                return None
            baseline = baselines.get_baseline(session, version.baseline_id)
            model = build_baseline_model(self._data, baseline, version)
            observations, studies = _load_scans(session, version)
            pool = WorkerPool(1, _TIMEOUT_SECONDS)
            future = pool.submit(
                _fit_model, model, studies, observations, self._data.samples, self._settings
            )
            future.add_done_callback(lambda _: self._data.spool.wake_event.set())
            return _RunningFit((baseline.id, version.number), pool, future)

    def _store_result(self, fit: _RunningFit) -> None:
        with Session(self._data.database) as session, session.begin():
            version = session.get_one(BaselineVersionRow, fit.key)
            _apply_result(version, fit.future.exception() or fit.future.result())


def fit_protocol_version(
    session: Session, data: DataDirectory, version: BaselineVersionRow
) -> None:
    """Fit the queued `version` of a protocol baseline in this process, which is quick."""
    baseline = baselines.get_baseline(session, version.baseline_id)
    observations, studies = _load_scans(session, version)
    pair = find_version_in_use(session, baseline)
    is_approved = pair and pair[0] is baseline and pair[1].state is VersionState.ACTIVE
    model = build_baseline_model(data, baseline, version)
    try:
        approved = load_version(data, pair) if pair and is_approved else None
        _apply_result(version, fit_protocol_baseline(model, observations, studies, approved))
    except Exception as error:  # it must not stop the coordinator
        _apply_result(version, error)


def _select_queued(*, is_protocol: bool) -> Select[BaselineVersionRow]:
    query = select(BaselineVersionRow).filter_by(state=VersionState.FITTING).join(BaselineRow)
    condition = BaselineRow.kind == BaselineKind.PROTOCOL
    query = query.where(condition if is_protocol else ~condition)
    return query.order_by(BaselineVersionRow.created_at)


def _load_scans(
    session: Session, version: BaselineVersionRow
) -> tuple[dict[str, BaselineObservation], dict[str, str]]:
    """Return the observations and the study keys of the scans of `version`, by report id."""
    used = VersionScans.model_validate_json(version.scans).used
    query = select(BaselineScanRow).filter_by(baseline_id=version.baseline_id)
    stored = {scan.report_id: scan for scan in session.scalars(query)}
    scans = [stored[report_id] for report_id in used if report_id in stored]
    parse = BaselineObservation.model_validate_json
    return (
        {scan.report_id: parse(scan.reading) for scan in scans if scan.reading},
        {scan.report_id: scan.study_key for scan in scans},
    )


def _apply_result(version: BaselineVersionRow, result: FittedBaseline | BaseException) -> None:
    if isinstance(result, BaseException):
        version.state, version.failure = VersionState.FAILED, f"{describe_failure(result)}."
    else:
        version.state = VersionState.PROPOSED
        version.model_version, left_out, version.summary = result
        candidates = VersionScans.model_validate_json(version.scans)
        version.scans = VersionScans(
            used=tuple(id for id in candidates.used if id not in left_out),
            left_out=left_out | candidates.left_out,
        ).model_dump_json()
    event = "baseline_failed" if version.failure else "baseline_proposed"
    log.info(event, baseline=version.baseline_id, version=version.number)


def _fit_model(
    model: BaselineModel,
    studies: dict[str, str],
    observations: dict[str, BaselineObservation],
    samples_directory: Path,
    settings: Settings,
) -> FittedBaseline:
    """Fit `model`. `studies` (study keys) and `observations` are keyed by report id."""
    os.nice(_NICENESS)  # live scans have priority
    if model.kind is BaselineKind.SCANNER:
        return save_scanner_baseline(model, list(observations.values()))
    candidates = [
        Candidate(name=id, subject=study, site=model.scanner, directory=samples_directory / id)
        for id, study in studies.items()
    ]
    network_digest = load_models(settings.analysis.models_dir).compute_network_digest(model.route)
    return FittedBaseline(
        *fit_population_baseline(model.route, candidates, network_digest, model.directory)
    )
