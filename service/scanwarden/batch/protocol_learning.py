"""Writes a protocol from known-good series in files and directories."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.protocol.rules import AcquisitionProtocol, Rule
from scanwarden.checks.exam_protocols import ExamFile
from scanwarden.checks.protocol_files import format_exam_toml, format_protocol_toml
from scanwarden.checks.series import Series, describe_series
from scanwarden.errors import InputError
from scanwarden.imaging.bids import parse_entities
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.discovery import find_scans
from scanwarden.inputs.unread import UnrecognizedStack
from scanwarden.pipeline.run import propose_route
from scanwarden.schemas.report import Route, Setting
from scanwarden.settings import Settings
from scanwarden.training.exam_protocols import learn_exam_protocols
from scanwarden.training.protocols import create_literal_rule, learn_protocol
from scanwarden.utils.filesystem import write_file
from scanwarden.workers.pool import WorkerPool, get_worker_count


def learn_from_files(
    paths: Sequence[Path], name: str, settings: Settings, output_path: Path
) -> AcquisitionProtocol | ExamFile:
    """Learn the protocol `name` from the series under `paths`, and write it to `output_path`.

    Series of several names give an exam protocol for each kind of exam.
    """
    if not name.strip():
        raise InputError("The protocol needs a name.")
    exams = _find_exams(paths, settings)
    all_series = [series for exam in exams for series in exam]
    comment = f"Learned from {len(exams)} exam(s). See docs/how-to/write-protocols.md."
    if any(len(names) > 1 for names in _collect_names(all_series)):
        if all_series[0].is_derived:
            raise InputError("These are derived series of several protocols. Pass those of one.")
        tables = learn_exam_protocols(name, exams, settings.analysis.exam_keywords)
        write_file(output_path, format_exam_toml(tables, comment).encode())
        return ExamFile(name=name, exams=tuple(tables))
    match_rules = _infer_match_rules(all_series)
    parameters = [[setup.parameters for s in exam for setup in s.setups] for exam in exams]
    protocol = learn_protocol(name, match_rules, parameters)
    write_file(output_path, format_protocol_toml(protocol, comment).encode())
    return protocol


def _find_exams(paths: Sequence[Path], settings: Settings) -> list[list[Series]]:
    """Group series by study. Use derived series and localizers only if there are no others."""
    exams: defaultdict[tuple[bool, bool], dict[str, list[Series]]] = defaultdict(dict)
    with WorkerPool(get_worker_count(settings), settings.workers.timeout_seconds) as pool:
        for scan in find_scans(paths, pool, None):
            if isinstance(scan, UnrecognizedStack):
                continue
            for file in scan.damaged if isinstance(scan, Stack) else ():
                raise InputError(f"Cannot learn from {file.path}: {file.cause}.")
            context = ScanContext(scan, settings)
            if series := describe_series(context, propose_route(context)):
                rank = (series.is_derived, series.is_localizer)
                exams[rank].setdefault(_get_exam_key(scan), []).append(series)
    if not exams:
        listed = ", ".join(map(str, paths))
        raise InputError(f"There is no MR series in DICOM, or with a BIDS sidecar, in {listed}.")
    return list(exams[min(exams)].values())


def _get_exam_key(scan: Stack | NiftiScan) -> str:
    """The volume files of one BIDS session are one exam."""
    if isinstance(scan, Stack):
        return scan.study_key
    entities = parse_entities(Path(scan.path))
    return f"{entities['sub']} {entities.get('ses')}" if "sub" in entities else scan.path


def _collect_names(series: Sequence[Series]) -> list[set[Setting | None]]:
    """Return the protocol names of `series` on each scanner model."""
    names = defaultdict(set)
    for item in series:
        scanner = item.get_parameter("vendor"), item.get_parameter("model")
        names[scanner].add(item.get_parameter("protocol_name"))
    return list(names.values())


def _infer_match_rules(series: Sequence[Series]) -> dict[str, Rule]:
    """Return the `applies_to` rules that select `series`, by protocol name or else by route."""
    names = _collect_names(series)
    rules = {"ImageType": Rule(value="DERIVED*")} if series[0].is_derived else {}
    if all(None not in group for group in names):
        return {"protocol_name": create_literal_rule([str(group.pop()) for group in names])} | rules
    routes = [item.route for item in series]
    if Route.NONE in routes:
        raise InputError(
            "These series have no ProtocolName, SeriesDescription or route to match on."
        )
    return {"route": create_literal_rule(routes)}
