"""Writes index.html: one file with its script, style and data, which opens from disk."""

import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from hashlib import sha256
from pathlib import Path, PurePath
from string import Template

from scanwarden.analysis.formatting import format_unit
from scanwarden.outputs.formatting import ROUTE_LABELS, describe_checks_not_run
from scanwarden.outputs.trial_pages.decisions import TrialDecision
from scanwarden.outputs.trial_pages.letters import LETTERS_DIRECTORY
from scanwarden.outputs.trial_pages.outcomes import Outcome
from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.report import CheckStatus, Report, Route
from scanwarden.version import __version__

INDEX_FILENAME = "index.html"
_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("common.js", "decisions.js", "table.js", "detail.js", "charts.js", "main.js")
_ANALYZER_LABELS = {"diffusion": "Diffusion", "fmri": "fMRI", "phantom": "Phantom"}


def encode_scan_details(report: Report) -> str:
    """Return, as JSON, what the page shows of `report` beyond its review item."""
    scanner = report.scanner
    field = f"{scanner.field_t:g} T" if scanner.field_t else None
    kind = _ANALYZER_LABELS.get(report.analyzer or "") if report.route is Route.NONE else None
    details = {
        "kind": kind or ROUTE_LABELS[report.route],
        "verdict": report.verdict,
        "headline": report.headline,
        "scanner": " ".join(filter(None, (scanner.vendor, scanner.model, field))),
        "passedCount": len(report.list_checks(CheckStatus.PASSED)),
        "notRun": describe_checks_not_run(report),
        "values": {
            name: [item.reason] if item.value is None else [item.value, item.low, item.high]
            for name, item in report.measurements.items()
        },
        "files": {name: PurePath(path).name for name, path in report.files.items()},
    }
    return _encode_json(details)


def write_index(
    outcomes: Sequence[Outcome],
    details: Mapping[str, str],
    letter_filenames: Mapping[str, str],
    output_directory: Path,
) -> None:
    """Write the page of `outcomes`. `details` has `encode_scan_details` of each scan, by id."""
    run = {
        "letters": [[site, LETTERS_DIRECTORY, name] for site, name in letter_filenames.items()],
        "measures": {
            name: {"label": definition.label, "unit": format_unit(definition.unit)}
            for name, definition in CATALOG.measurements.items()
        },
    }
    head, tail = _load_template().split("$data")
    created = f"{datetime.now().astimezone():%-d %B %Y, %H:%M %Z}"
    partial_path = output_directory / f".{INDEX_FILENAME}.partial"
    with partial_path.open("w", encoding="utf-8") as file:
        file.write(f'{head.replace("$created", created)}{{"run":{_encode_json(run)},"items":[')
        for index, outcome in enumerate(outcomes):
            pair = f"[{_encode_outcome(outcome)},{details.get(outcome.item.id, '{}')}]"
            file.write(f",\n{pair}" if index else pair)
        file.write(f"]}}{tail}")
    partial_path.replace(output_directory / INDEX_FILENAME)


@cache
def _load_template() -> str:
    script = "".join((_ASSETS / name).read_text("utf-8") for name in _SCRIPTS)
    return Template((_ASSETS / INDEX_FILENAME).read_text("utf-8")).safe_substitute(
        style=(_ASSETS / "index.css").read_text("utf-8"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        version=__version__,
    )


def _encode_outcome(outcome: Outcome) -> str:
    item = outcome.item
    fields = {
        "id": item.id,
        "fingerprint": item.fingerprint,
        "site": item.site or "",
        "subject": item.subject or "",
        "visit": item.visit or "",
        "name": item.name,
        "path": item.path,
        "isScan": item.is_scan,
        "findings": [[f.code, f.severity, f.kind, f.message, f.parameter] for f in item.findings],
        "undecidedStatus": outcome.undecided_status,
        "rejectedStatus": item.rejected_status,
        "saved": _dump_decision(outcome.decision),
        "outdated": _dump_decision(outcome.outdated),
    }
    return _encode_json(fields)


def _dump_decision(decision: TrialDecision | None) -> object:
    return decision and decision.model_dump(mode="json")


def _encode_json(value: object) -> str:
    """Escape "<", so that no text can end the script element that holds the JSON."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
