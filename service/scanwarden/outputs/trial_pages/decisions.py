"""Reads the decisions that index.html exports, and keeps them from run to run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import AwareDatetime, TypeAdapter, ValidationError

from scanwarden.errors import InputError
from scanwarden.schemas.records import Record
from scanwarden.schemas.review import Ruling
from scanwarden.utils.filesystem import write_file
from scanwarden.utils.tables import has_summary_label, normalize_heading, open_table

SAVED_FILENAME = "saved-decisions.json"
_TABLE_SUFFIXES, _WORKBOOK_SUFFIXES = (".csv", ".tsv", ".txt"), (".xlsx", ".xls", ".ods")
_FINGERPRINT = re.compile(r"[0-9a-f]{12}-[0-9a-f]{12}")
_REQUIRED_COLUMNS = ("id", "fingerprint", "decision")
_RULINGS = {
    **dict.fromkeys(("accepted", "accept"), Ruling.ACCEPTED),
    **dict.fromkeys(("rejected", "reject"), Ruling.REJECTED),
    **dict.fromkeys(("undecided", ""), None),
}
_FORMULA_ESCAPE = re.compile(r"^'(?= *[=+\-@\t\r])")


class TrialDecision(Record):
    """A reviewer's decision on the item that had `id` and `fingerprint`."""

    id: str
    fingerprint: str
    decision: Ruling | None  # None withdraws an earlier decision
    comment: str = ""
    reviewer: str = ""
    decided_at: AwareDatetime


_DECISION_LIST = TypeAdapter(list[TrialDecision])


def merge_decisions(output_directory: Path) -> list[TrialDecision]:
    """Save the exports in `output_directory` with the earlier decisions, and return all.

    The result is oldest first, with the latest decision for each id and fingerprint. Of two with
    one `decided_at`, as after an edit in a spreadsheet, that of the newer file wins.
    """
    saved_path = output_directory / SAVED_FILENAME
    saved = _load_saved_decisions(saved_path)
    paths = list(filter(_is_export, output_directory.iterdir()))
    paths.sort(key=lambda path: (path.stat().st_mtime_ns, path.name))
    exported = [decision for path in paths for decision in read_decisions(path)]
    ordered = sorted([*saved, *exported], key=lambda decision: decision.decided_at)
    latest = {(decision.id, decision.fingerprint): decision for decision in ordered}
    merged = sorted(latest.values(), key=lambda decision: decision.decided_at)
    if merged != saved:
        write_file(saved_path, _DECISION_LIST.dump_json(merged, indent=2))
    return merged


def read_decisions(path: Path) -> Iterator[TrialDecision]:
    """Yield the decisions in the table at `path`. Raises `InputError`, naming the line."""
    with open_table(path, "fingerprint") as table:
        columns = [normalize_heading(column) for column in table.columns]
        for name in _REQUIRED_COLUMNS:
            if columns.count(name) != 1:
                raise InputError(f"{path} must have exactly one column named '{name}'.")
        modified_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
        for line, cells in table.rows:
            row = dict(zip(columns, cells, strict=True))
            if _FINGERPRINT.fullmatch(row["fingerprint"].lower()) and row["id"]:
                yield _parse_decision(row, modified_at, f"{path}, line {line}")
            elif row["decision"] or not has_summary_label(cells):
                raise InputError(
                    f"{path}, line {line}: id and fingerprint must be as index.html exported them."
                )


def _is_export(path: Path) -> bool:
    """An export has "decisions" in its name, or else the column `fingerprint`."""
    name, suffix = path.name.lower(), path.suffix.lower()
    # "~" and "." start the name of an editor's lock file.
    if name.startswith(("~", ".")) or name == "summary.csv" or not path.is_file():
        return False
    if suffix in _WORKBOOK_SUFFIXES and "decisions" in name:
        raise InputError(f"{path} is a workbook. Save it as CSV, and remove the workbook.")
    if suffix not in _TABLE_SUFFIXES:
        return False
    with suppress(InputError), open_table(path, "fingerprint"):
        return True
    return "decisions" in name


def _parse_decision(row: dict[str, str], modified_at: datetime, location: str) -> TrialDecision:
    if (ruling := normalize_heading(row["decision"])) not in _RULINGS:
        raise InputError(
            f"{location}: decision must be accepted, rejected or undecided, "
            f"got '{row['decision']}'."
        )
    time_text = row.get("decided_at", "")
    try:
        decided_at = datetime.fromisoformat(time_text.upper()) if time_text else modified_at
    except ValueError:
        raise InputError(
            f"{location}: decided_at must be empty or a time such as 2027-01-31T14:05:00Z, "
            f"got '{time_text}'."
        ) from None
    return TrialDecision(
        id=row["id"].lower(),
        fingerprint=row["fingerprint"].lower(),
        decision=_RULINGS[ruling],
        comment=_FORMULA_ESCAPE.sub("", row.get("comment", "")),
        reviewer=_FORMULA_ESCAPE.sub("", row.get("reviewer", "")),
        decided_at=decided_at.replace(tzinfo=decided_at.tzinfo or UTC),
    )


def _load_saved_decisions(path: Path) -> list[TrialDecision]:
    try:
        return _DECISION_LIST.validate_json(path.read_bytes())
    except FileNotFoundError:
        return []
    except OSError, ValidationError:
        raise InputError(
            f"{path} cannot be read. Restore it, or remove it to keep only the decisions in the "
            "exported files beside it."
        ) from None
