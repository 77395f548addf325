"""The `scanwarden screen` command."""

from bisect import insort
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scanwarden.cli.formatting import format_finding, format_label, format_visit_finding
from scanwarden.cli.options import EXIT_NEEDS_ATTENTION, Config, Json, Protocols, use_settings
from scanwarden.cli.progress import track_progress
from scanwarden.cli.startup import accelerate_imports, exit_on_sigterm
from scanwarden.schemas.report import Report, Route, Severity, StudyReport, Verdict
from scanwarden.schemas.trial import VisitFinding

if TYPE_CHECKING:
    from rich.table import Table

app = typer.Typer()

_MAX_ROWS = 100
_VERDICT_STYLES = {
    Verdict.SKIPPED: "dim",
    Verdict.PASS: "green",
    Verdict.REVIEW: "yellow",
    Verdict.FAIL: "red",
    Verdict.ERROR: "bold red",
}


@app.command(name="screen")
def screen_files(
    paths: Annotated[
        list[Path],
        typer.Argument(help="DICOM and volume files, directories, archives, or a CSV of paths."),
    ],
    out: Annotated[
        Path, typer.Option(metavar="D", help="For reports, summary.csv and index.html.")
    ],
    route: Annotated[
        Route | None, typer.Option("--as", help="The route of NIfTI files without a BIDS suffix.")
    ] = None,
    models: Annotated[
        Path | None, typer.Option(metavar="D", help="A directory from `fit`, `cohort` or `train`.")
    ] = None,
    protocols: Protocols = None,
    height_cm: Annotated[
        float | None, typer.Option(metavar="N", help="Patient height, for indexed volumes.")
    ] = None,
    weight_kg: Annotated[float | None, typer.Option(metavar="N", help="Patient weight.")] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Analyse files and directories. Exits with 1 if a scan or visit needs attention."""
    with accelerate_imports():
        from rich.console import Console

        from scanwarden.batch.result_files import VISIT_FINDINGS_FILENAME
        from scanwarden.batch.screening import screen_paths
        from scanwarden.batch.studies import list_study_findings
        from scanwarden.imaging.body import Body

    exit_on_sigterm()
    body = Body(height_cm=height_cm, weight_kg=weight_kg)
    counts: Counter[Verdict] = Counter()
    worst_reports: list[Report] = []
    studies: list[tuple[StudyReport, Report]] = []
    visit_findings: list[VisitFinding] = []
    housekeeping_count = 0

    def count_housekeeping() -> None:
        nonlocal housekeeping_count
        housekeeping_count += 1

    def collect_study(study: StudyReport, member: Report) -> None:
        if study.findings:
            studies.append((study, member))

    with use_settings(config, models=models, protocols=protocols, fork_workers=True) as settings:
        arguments = (paths, settings, out, route, body, collect_study)
        produce_reports = partial(
            screen_paths,
            *arguments,
            on_housekeeping=count_housekeeping,
            on_visit_finding=visit_findings.append,
        )
        for report in track_progress("Screening", produce_reports):
            counts[report.verdict] += 1
            insort(worst_reports, report, key=lambda item: -list(Verdict).index(item.verdict))
            del worst_reports[_MAX_ROWS:]
            if as_json:
                print(report.model_dump_json(), flush=True)
        console = Console(stderr=as_json, markup=False, emoji=False, highlight=False)
        if not as_json:
            console.print(_build_table(worst_reports, counts.total()))
        for study, member in studies:
            link = f"{out / 'studies' / study.id}.json, the study of {format_label(member)}"
            for item in list_study_findings(study):
                console.print(f"{format_finding(item.finding)} See {link}")
        for item in visit_findings[:_MAX_ROWS]:
            console.print(format_visit_finding(item))
        if visit_findings:
            table = out / VISIT_FINDINGS_FILENAME
            console.print(
                f"Findings about visits: {len(visit_findings)}, in {table}", soft_wrap=True
            )
        if housekeeping_count:
            console.print(f"Housekeeping files, which hold no scan: {housekeeping_count}.")
        totals = ", ".join(f"{counts[v]} {v}" for v in reversed(Verdict) if counts[v])
        console.print(f"{totals}. Every scan is listed in {out / 'summary.csv'}", soft_wrap=True)
        console.print(f"To review them, open {out / 'index.html'}", soft_wrap=True)
    verdicts = (*counts, *(study.verdict for study, _ in studies))
    has_visit_fault = any(item.finding.severity is not Severity.INFO for item in visit_findings)
    if has_visit_fault or any(verdict.needs_attention for verdict in verdicts):
        raise typer.Exit(EXIT_NEEDS_ATTENTION)


def _build_table(reports: Sequence[Report], total: int) -> Table:
    from rich import box
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(
        Column("Scan", overflow="fold", ratio=2),
        Column("Route", no_wrap=True),
        Column("Verdict", no_wrap=True),
        Column("Why", overflow="fold", ratio=3),
        box=box.SIMPLE_HEAD,
        expand=True,
        pad_edge=False,
        show_edge=False,
        caption=f"The first {_MAX_ROWS} scans." if total > _MAX_ROWS else None,
    )
    for report in reports:
        label, reason = Text(format_label(report)), Text(_format_reason(report))
        verdict = Text(report.verdict, _VERDICT_STYLES[report.verdict])
        table.add_row(label, report.route, verdict, reason)
    return table


def _format_reason(report: Report) -> str:
    note, outlier_p = "", report.measurements.get("outlier_p")
    if outlier_p and outlier_p.value is not None:
        note = f" Like its reference population (outlier_p {outlier_p.value:.2g})."
    elif report.protocol and report.protocol.checked_against:
        note = f" It follows protocol {', '.join(report.protocol.checked_against)}."
    return report.headline + (note if report.verdict is Verdict.PASS else "")
