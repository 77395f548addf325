"""Screens files and directories, without the service."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from scanwarden.analysis.site import Site
from scanwarden.batch.analysis import CachingAnalyzer
from scanwarden.batch.comparison import ScanComparison
from scanwarden.batch.report_cache import ReportCache
from scanwarden.batch.result_files import SUMMARY_FILENAME, write_report_json
from scanwarden.batch.run_outputs import write_run_outputs
from scanwarden.batch.scan_index import ScanIndex
from scanwarden.batch.studies import build_studies, list_study_findings
from scanwarden.checks.protocol_files import load_protocols
from scanwarden.errors import InputError
from scanwarden.imaging.body import Body
from scanwarden.inputs.workspace import Workspace
from scanwarden.outputs.summary import write_summary
from scanwarden.outputs.trial_pages.decisions import merge_decisions
from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.records import compute_digest
from scanwarden.schemas.report import Report, Route, StudyReport
from scanwarden.schemas.trial import VisitFinding
from scanwarden.settings import Settings
from scanwarden.utils.filesystem import create_directory
from scanwarden.utils.sequences import DiskBackedList, LazySequence
from scanwarden.version import __version__
from scanwarden.workers.factory import create_worker_pool

AnyPath = str | os.PathLike[str]


def screen(
    paths: AnyPath | Iterable[AnyPath],
    *,
    out: AnyPath | None = None,
    route: Route | str | None = None,
    models: AnyPath | None = None,
    protocols: AnyPath | None = None,
    config: AnyPath | None = None,
    height_cm: float | None = None,
    weight_kg: float | None = None,
) -> Iterator[Report]:
    """Yield a report for each stack of DICOM images and each volume file under `paths`.

    Archives are read too, and a file that may hold a scan but is not read gets a report that says
    why.

    A path may also be a CSV table with the column `path`, and optionally `subject`, `visit`,
    `site`, `height_cm` and `weight_kg`. Scans that have a visit come in the order of the visits,
    and are compared with their subject's earlier ones. Reports in `out` that are still valid are
    reused.

    `out` is a directory for the reports, their files, the tables and the pages; without it,
    nothing is written. `route` is the route of NIfTI files whose names have no BIDS suffix.
    `models` is a directory from `scanwarden fit`, `protocols` a directory of protocols, and
    `config` a settings file. `height_cm` and `weight_kg` are the patient's, for values indexed to
    body surface area.

    A scan that cannot be analysed gets a report with the reason. An invalid argument raises
    `ScanwardenError`.
    """
    if route is not None and route not in list(Route):
        raise InputError(f"route must be one of {', '.join(Route)}, got {route!r}.")
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    return screen_paths(
        [Path(path) for path in paths],
        load_settings(config, {"analysis": {"models_dir": models, "protocols_dir": protocols}}),
        output_directory=None if out is None else Path(out),
        route=None if route is None else Route(route),
        body=Body(height_cm=height_cm, weight_kg=weight_kg),
    )


def screen_paths(
    paths: Sequence[Path],
    settings: Settings,
    output_directory: Path | None,
    route: Route | None,
    body: Body,
    on_study: Callable[[StudyReport, Report], object] = lambda study, member: None,
    set_total: Callable[[int], object] = lambda count: None,
    on_housekeeping: Callable[[], object] = lambda: None,
    on_visit_finding: Callable[[VisitFinding], object] = lambda finding: None,
) -> Iterator[Report]:
    """Yield a report for each scan under `paths`, as `screen` describes.

    `on_study` receives each study report and its first member, and `set_total` the scan count.
    `on_housekeeping` is called for each file that holds no scan, and `on_visit_finding` for each
    missing visit or series.
    """
    models = load_models(settings.analysis.models_dir)  # fail once, and not for each scan
    site = Site(protocols=load_protocols(settings.analysis.protocols_dir))
    # The workers of a cluster share the current directory, but not the temporary one.
    workspace = Workspace(Path.cwd() if settings.cluster.address else None)
    with workspace, create_worker_pool(settings) as pool:
        index = ScanIndex(pool, workspace, route, output_directory)
        sources = index.find_scans(paths, on_housekeeping)
        set_total(len(sources))
        cache = ReportCache(output_directory) if output_directory else None
        inputs = (__version__, models.stamp, settings.analysis_digest, site, body, output_directory)
        analyzer = CachingAnalyzer(pool, index, cache, compute_digest(inputs), settings, site, body)
        comparison = ScanComparison(sources, site.protocols)
        if output_directory:
            merge_decisions(output_directory)  # fail before the analysis, and not after it
        for scan in analyzer.load_originals(sources):
            comparison.submissions.check_scan(scan)
        scans = analyzer.analyze_sources(
            LazySequence(sources.__getitem__, comparison.source_indices)
        )
        reports: DiskBackedList[Report] = DiskBackedList()
        try:
            for report in comparison.compare_scans(scans):
                if cache:
                    reports.append(report)
                    write_report_json(report, cache.directory)
                yield report
        except BaseException:  # an interrupted run lists what it has finished
            with suppress(InputError):  # a full disk must not hide the first error
                analyzer.save_originals(comparison.submissions.is_original)
                if output_directory and reports:
                    write_summary(reports, output_directory / SUMMARY_FILENAME)
            raise
        analyzer.save_originals(comparison.submissions.is_original)
    findings = comparison.list_visit_findings()
    for finding in findings:
        on_visit_finding(finding)
    if output_directory:
        keys = [sources[i].study_key for i in comparison.source_indices]
        for study, member in build_studies(reports, keys, site.protocols, comparison.layout):
            write_report_json(study, create_directory(output_directory / "studies"))
            findings += list_study_findings(study)
            on_study(study, member)
        write_run_outputs(reports, findings, comparison.pixel_digests, output_directory)
