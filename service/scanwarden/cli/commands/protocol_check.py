"""The `scanwarden protocol check` command."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from scanwarden.cli.formatting import format_finding, format_label, format_visit_finding
from scanwarden.cli.options import EXIT_NEEDS_ATTENTION, Config, Json, Protocols, use_settings
from scanwarden.cli.progress import track_progress
from scanwarden.cli.startup import accelerate_imports, exit_on_sigterm
from scanwarden.schemas.report import CheckStatus, Report, Route, Severity, Verdict

_MAX_MESSAGES, _MAX_LABELS = 100, 5


def check_protocol_files(
    paths: Annotated[
        list[Path],
        typer.Argument(help="DICOM and volume files, directories, archives, or a CSV of paths."),
    ],
    protocols: Protocols = None,
    out: Annotated[
        Path | None, typer.Option(metavar="D", help="For reports and summary.csv.")
    ] = None,
    route: Annotated[
        Route | None, typer.Option("--as", help="The route of NIfTI files without a BIDS suffix.")
    ] = None,
    as_json: Json = False,
    config: Config = None,
) -> None:
    """Check headers against protocols, without pixels. Exits with 1 if one needs attention."""
    with accelerate_imports():
        from scanwarden.batch.protocol_check import ProtocolCheck
        from scanwarden.batch.studies import list_study_findings

    exit_on_sigterm()
    counts: Counter[Verdict] = Counter()
    labels_by_message: defaultdict[tuple[Severity, str], list[str]] = defaultdict(list)
    with use_settings(config, protocols=protocols, fork_workers=True) as settings:
        check = ProtocolCheck(settings, out)
        for report in track_progress("Checking", partial(check.check_paths, paths, route)):
            counts[report.verdict] += 1
            for message in _list_messages(report):
                labels_by_message[message].append(format_label(report))
            if as_json:
                print(report.model_dump_json(), flush=True)
        for study, member in check.flagged_studies:
            for item in list_study_findings(study):
                message = item.finding.severity, format_finding(item.finding)
                labels_by_message[message].append(f"the study of {format_label(member)}")
        for item in check.visit_findings:
            labels_by_message[item.finding.severity, format_visit_finding(item)] = []
        totals = ", ".join(f"{counts[v]} {v}" for v in reversed(Verdict) if counts[v])
        lines = [
            *_format_messages(labels_by_message),
            f"{totals}." + (f" Every scan is listed in {out / 'summary.csv'}" if out else ""),
            "Only headers were checked, not pixels. `scanwarden screen` checks both.",
        ]
        for line in lines:
            print("".join(filter(str.isprintable, line)), file=sys.stderr if as_json else None)
    has_finding = any(severity is not Severity.INFO for severity, _ in labels_by_message)
    if has_finding or any(verdict.needs_attention for verdict in counts):
        raise typer.Exit(EXIT_NEEDS_ATTENTION)


def _list_messages(report: Report) -> Iterator[tuple[Severity, str]]:
    from scanwarden.checks.definitions import DEVIATION

    yield from ((finding.severity, format_finding(finding)) for finding in report.findings)
    for check in report.list_checks(CheckStatus.NOT_RUN):
        if check.name == DEVIATION.code:
            yield Severity.INFO, f"Not checked: {check.reason}."


def _format_messages(labels_by_message: dict[tuple[Severity, str], list[str]]) -> Iterator[str]:
    """Yield each message once, the most severe first, with the scans that have it."""
    messages = sorted(labels_by_message, key=lambda item: -list(Severity).index(item[0]))
    for severity, text in messages[:_MAX_MESSAGES]:
        labels = labels_by_message[severity, text]
        yield text
        yield from (f"  {label}" for label in labels[:_MAX_LABELS])
        if len(labels) > _MAX_LABELS:
            yield f"  and {len(labels) - _MAX_LABELS} more"
    if len(messages) > _MAX_MESSAGES:
        yield f"Messages not shown: {len(messages) - _MAX_MESSAGES}. --out stores them all."
