"""The Prometheus metrics. Every label has a bounded set of values."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from scanwarden.network.transfer import RefusalReason
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.drift import DriftOutcome
from scanwarden.schemas.report import Report, Route, Severity, StudyReport, Verdict
from scanwarden.settings import Settings
from scanwarden.storage.baselines import count_versions
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.deliveries import list_backlogs, list_stranded_destinations
from scanwarden.storage.drift_events import count_events
from scanwarden.storage.phantom_qa import list_schedules
from scanwarden.storage.stacks import count_unfinished_stacks
from scanwarden.storage.worklist import count_open_entries

_MAX_SCANNERS = 200
_BUCKETS_SECONDS = (0.1, 0.5, 1, 2, 4, 8, 16, 60, 240)
_QUALITY_MEASUREMENTS = {
    name for name, definition in CATALOG.measurements.items() if definition.has_metric
}
_DRIFT_GAUGES = (
    ("drifting_protocols", "Protocols with an open drift event.", ("scanner", "severity")),
    ("drift_events", "Drift events, open and ended.", ("scanner", "severity", "state")),
)


class Metrics:
    """The service's metrics in their own registry. It is also the collector of database gauges."""

    def __init__(self, data: DataDirectory, settings: Settings) -> None:
        self._data, self._destinations = data, settings.receivers
        self._overdue_days = settings.alerts.phantom_overdue_days
        self._scanners: set[str] = set()
        self.registry = registry = CollectorRegistry()
        counter, gauge = partial(Counter, registry=registry), partial(Gauge, registry=registry)
        histogram = partial(Histogram, buckets=_BUCKETS_SECONDS, registry=registry)
        self._reports = counter(
            "scanwarden_reports", "Reports that became final.", ["route", "verdict"]
        )
        self._received = counter(
            "scanwarden_instances_received", "Objects stored and acknowledged."
        )
        self._refused = counter("scanwarden_instances_refused", "Objects not stored.", ["cause"])
        self.analysis_seconds = histogram(
            "scanwarden_analysis_seconds", "Time that a stack spent in a worker."
        )
        self.verdict_seconds = histogram(
            "scanwarden_verdict_seconds",
            "Time from a stack's last image to its provisional report.",
        )
        self.ready = gauge("scanwarden_ready", "1 while /readyz is.")
        self._findings = counter(
            "scanwarden_findings",
            "Findings of final reports and study reports.",
            ["code", "severity"],
        )
        self._quality = gauge(
            "scanwarden_quality",
            "A measure of the scanner's latest scan.",
            ["scanner", "route", "measure"],
        )
        self.deliveries = counter(
            "scanwarden_deliveries",
            "Attempts to deliver, by how they ended.",
            ["destination", "result"],
        )
        # A series that starts at 0 lets rate() see its first event.
        for route, verdict in product(Route, Verdict):
            self._reports.labels(route, verdict)
        for code, severity in product(CATALOG.findings, Severity):
            self._findings.labels(code, severity)
        for refusal in RefusalReason:
            self._refused.labels(refusal)
        results = ("delivered", "failed", "refused", "superseded", "expired")
        for labels in product(self._destinations, results):
            self.deliveries.labels(*labels)
        ProcessCollector(namespace="scanwarden", registry=registry)
        registry.register(self)

    def count_received_object(self, refusal: RefusalReason | None) -> None:
        """Count one received object: stored if `refusal` is None, and refused otherwise."""
        (self._refused.labels(refusal) if refusal else self._received).inc()

    def get_refusal_count(self, refusal: RefusalReason) -> int:
        """Return the number of objects refused for `refusal` since the service started."""
        return next(int(m.samples[0].value) for m in self._refused.labels(refusal).collect())

    def count_final_reports(
        self, reports: Sequence[Report], studies: Sequence[StudyReport]
    ) -> None:
        """Update the verdict, finding and quality metrics for reports that became final."""
        for report in reports:
            self._reports.labels(report.route, report.verdict).inc()
            for name, measurement in report.measurements.items():
                if name in _QUALITY_MEASUREMENTS and measurement.value is not None:
                    labels = (self._get_scanner_label(report.scanner.id), report.route, name)
                    self._quality.labels(*labels).set(measurement.value)
        for findings in (*(r.findings for r in reports), *(s.findings for s in studies)):
            for finding in findings:
                self._findings.labels(finding.code, finding.severity).inc()

    def _get_scanner_label(self, scanner: str | None) -> str:
        """Cap the number of scanner labels: an anonymizer may invent a serial number per study."""
        if scanner and len(self._scanners) < _MAX_SCANNERS:
            self._scanners.add(scanner)
        return scanner if scanner and scanner in self._scanners else "other"

    def collect(self) -> Iterator[Metric]:
        """Yield the gauges that are computed on each scrape."""
        backlog = self._data.spool.count_pending()
        yield GaugeMetricFamily("scanwarden_inbox_objects", "Objects not yet indexed.", backlog)
        with suppress(DBAPIError):  # scanwarden_ready reports the failure
            yield from self._collect_database_gauges()

    def _collect_database_gauges(self) -> Iterator[Metric]:
        stacks = GaugeMetricFamily(
            "scanwarden_stacks", "Stacks whose report is not yet final.", labels=["state"]
        )
        versions = GaugeMetricFamily(
            "scanwarden_baseline_versions", "Versions of site baselines.", labels=["state"]
        )
        waiting = GaugeMetricFamily(
            "scanwarden_outbox_messages", "Messages not yet delivered.", labels=["destination"]
        )
        age = GaugeMetricFamily(
            "scanwarden_outbox_oldest_seconds", "The age of the oldest.", labels=["destination"]
        )
        overdue = GaugeMetricFamily(
            "scanwarden_phantom_overdue",
            "1 if the ACR phantom scan is overdue.",
            labels=["scanner"],
        )
        late_counts: defaultdict[str, int] = defaultdict(int)
        with Session(self._data.database) as session:
            yield GaugeMetricFamily(
                "scanwarden_reports_to_review",
                "Reports that need attention and have no decision.",
                count_open_entries(session),
            )
            for state, count in count_unfinished_stacks(session).items():
                stacks.add_metric([state], count)
            for version_state, count in count_versions(session).items():
                versions.add_metric([version_state], count)
            yield from self._collect_drift_gauges(session)
            clock = self._data.clock
            for schedule in list_schedules(session, clock.get_date(), self._overdue_days):
                late_counts[self._get_scanner_label(schedule.scanner)] += schedule.is_overdue
            stranded = list_stranded_destinations(session, self._destinations)
            for backlog in list_backlogs(session, clock, [*self._destinations, *stranded]):
                waiting.add_metric([backlog.destination], backlog.waiting)
                now = clock.to_datetime(clock.now())
                oldest = backlog.oldest or now
                age.add_metric([backlog.destination], (now - oldest).total_seconds())
        for label, count in late_counts.items():
            overdue.add_metric([label], count)
        yield from (stacks, versions, overdue, waiting, age)

    def _collect_drift_gauges(self, session: Session) -> Iterator[Metric]:
        counts: dict[str, defaultdict[tuple[str, ...], int]] = defaultdict(lambda: defaultdict(int))
        for scanner, severity, state, count in count_events(session):
            label = self._get_scanner_label(scanner)
            counts["drift_events"][label, severity, state] += count
            if state not in DriftOutcome:
                counts["drifting_protocols"][label, severity] += count
        for name, description, labels in _DRIFT_GAUGES:
            gauge = GaugeMetricFamily(f"scanwarden_{name}", description, labels=labels)
            for label_values, count in counts[name].items():
                gauge.add_metric(label_values, count)
            yield gauge
