"""Decides which channels receive a finding."""

from collections.abc import Sequence

from sqlalchemy.orm import Session

from scanwarden.imaging.header import matches_pattern
from scanwarden.schemas.report import Finding, Severity
from scanwarden.settings.service import AlertChannel
from scanwarden.storage.scanners import get_scanner_name, list_scanner_ids


def list_scanner_aliases(session: Session, scanner: str | None) -> list[str | None]:
    """Return the name and the ids by which a channel's `scanners` may select `scanner`."""
    if scanner is None:
        return [None]
    return [get_scanner_name(session, scanner), *list_scanner_ids(session, scanner)]


def matches_channel(channel: AlertChannel, finding: Finding, aliases: Sequence[str | None]) -> bool:
    """Return whether `channel` accepts `finding` from the scanner with `aliases`."""
    rank = list(Severity).index
    return (
        rank(finding.severity) >= rank(channel.min_severity)
        and finding.kind in channel.kinds
        and any(matches_pattern(pattern, finding.code) for pattern in channel.codes)
        and matches_scanner(channel, aliases)
    )


def matches_scanner(channel: AlertChannel, aliases: Sequence[str | None]) -> bool:
    """Return whether `channel` selects the scanner with `aliases`."""
    return any(matches_pattern(pattern, alias) for pattern in channel.scanners for alias in aliases)
