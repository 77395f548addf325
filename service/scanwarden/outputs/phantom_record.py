"""A scanner's phantom QA record as text and as CSV."""

from scanwarden.schemas.phantom_qa import Gap, PhantomRecord, PhantomScan
from scanwarden.utils.tables import encode_table
from scanwarden.utils.times import format_iso_time, format_time

_COLUMNS = (
    *("scanner", "date", "protocol", "verdict", "findings", "decision", "signed_off_by"),
    *("decided_at", "comment", "report_id", "scanwarden_version", "scanner_name"),
)


def describe_gap(gap: Gap) -> str:
    """Return the sentence that reports `gap`."""
    days = (gap.end - gap.start).days
    return f"No ACR phantom scan in the {days} days from {gap.start} to {gap.end}."


def describe_sign_off(scan: PhantomScan) -> str:
    """Return who signed off or rejected `scan`, when, and with which comment."""
    if not (decision := scan.decision) or not (scan.is_signed_off or scan.is_rejected):
        return "Not signed off."
    action = "Rejected as void" if scan.is_rejected else "Signed off"
    timestamp = format_time(decision.decided_at, with_zone=True)
    return f"{action} by {decision.user}, {timestamp}. {decision.comment}".strip()


def encode_record_csv(record: PhantomRecord) -> bytes:
    """Return `record` with one row for each series, and each value followed by its limits."""
    rows = [_build_row(record, scan) for scan in record.scans]
    columns = dict.fromkeys([*_COLUMNS, *(column for row in rows for column in row)])
    return b"".join(encode_table(list(columns), rows))


def _build_row(record: PhantomRecord, scan: PhantomScan) -> dict[str, object]:
    row: dict[str, object] = {
        "scanner": record.period.scanner,
        "scanner_name": record.scanner_name,
        "date": scan.acquired_on,
        "protocol": scan.protocol,
        "verdict": scan.verdict,
        "findings": " ".join(scan.findings),
        "report_id": scan.report_id,
        "scanwarden_version": scan.software_version,
    }
    if decision := scan.decision:
        row |= {
            "decision": decision.decision,
            "signed_off_by": decision.user if scan.is_signed_off else None,
            "decided_at": format_iso_time(decision.decided_at),
            "comment": decision.comment,
        }
    for name, item in scan.measurements.items():
        limits = {f"{name}_min": item.low, f"{name}_max": item.high}
        row |= {name: item.value} | {k: limit for k, limit in limits.items() if limit is not None}
    return row
