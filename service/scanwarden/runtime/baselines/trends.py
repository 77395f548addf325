"""The trended measurements of a scanner baseline, with their center lines and control limits."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from scanwarden.checks.drift import compute_chart_values, filter_observations, get_min_spread
from scanwarden.checks.scanner_baseline import load_cached_baseline
from scanwarden.errors import BaselineError
from scanwarden.ml.control_charts import MIN_REFERENCE_COUNT, ControlChart
from scanwarden.pipeline.registry import CATALOG
from scanwarden.runtime.baselines.site import build_baseline_model
from scanwarden.schemas.baseline import BaselineKind, TrendPoint, Trends
from scanwarden.storage import baselines, drift_events
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.scan_history import StoredScan, list_stored_scans, select_tested_scans
from scanwarden.storage.tables import BaselineRow


def compute_trends(session: Session, data: DataDirectory, baseline: BaselineRow) -> Trends:
    """Return the observations of a scanner `baseline` in acquisition order, and its charts."""
    if baseline.kind is not BaselineKind.SCANNER:
        raise BaselineError(f"Only a scanner baseline has trends, and this is a {baseline.kind}.")
    scans = list_stored_scans(session, baseline.id)
    event = drift_events.find_open_event(session, baseline.id)
    periods = [
        (
            row.start_key,
            row.end_key,
            {s.measurement: s.message for s in drift_events.get_shifts(row)},
        )
        for row in drift_events.list_event_rows(session, baseline.id)
        if row.end_key or not row.outcome
    ]

    def get_messages(key: str) -> dict[str, str]:
        covering = (m for start, end, m in periods if start <= key and (end is None or key < end))
        return next(covering, {})

    charts: dict[str, ControlChart] = {}
    if version := baselines.find_version_in_use(session, baseline):
        charts = load_cached_baseline(build_baseline_model(data, baseline, version).path).charts
        if version.is_outdated:
            tested = select_tested_scans(session, scans, version)
            charts = _fit_charts([s for s in tested if not event or s.sort_key < event.start_key])
    scales = {
        name: CATALOG.trends[name].from_chart_scale for name in charts if name in CATALOG.trends
    }
    return Trends(
        centres={name: to_unit(charts[name].centre) for name, to_unit in scales.items()},
        limits={
            name: (to_unit(charts[name].limits[0]), to_unit(charts[name].limits[1]))
            for name, to_unit in scales.items()
        },
        points=tuple(_build_point(scan, get_messages(scan.sort_key)) for scan in scans),
    )


def _fit_charts(scans: Sequence[StoredScan]) -> dict[str, ControlChart]:
    observations = [scan.observation for scan in scans]
    return {
        name: ControlChart.fit(
            compute_chart_values(name, measured, CATALOG), get_min_spread(name, CATALOG)
        )
        for name in CATALOG.trends
        if len(measured := filter_observations(name, observations)) >= MIN_REFERENCE_COUNT
    }


def _build_point(scan: StoredScan, event_messages: dict[str, str]) -> TrendPoint:
    observation = scan.observation
    return TrendPoint(
        report=scan.report_id,
        day=observation.day,
        acquired=observation.acquired,
        software=observation.software,
        values=observation.values,
        drifting=event_messages | observation.drifting,
    )
