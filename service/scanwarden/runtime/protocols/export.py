"""Writes an exam protocol as a file that gives the same findings as the service."""

from scanwarden.checks.exam_protocols import ExamTable, SeriesProtocol
from scanwarden.checks.protocol_files import format_exam_toml
from scanwarden.runtime.protocols.views import ExamProtocol, ExamSeries
from scanwarden.schemas.report import Severity


def format_document(protocol: ExamProtocol) -> str:
    """Return `protocol` as TOML, or an empty text if none of its series has rules."""
    series = [_convert_series(protocol, item) for item in protocol.series if item.protocol]
    if not series:
        return ""
    comment = "Exported by scanwarden. A series that is not approved has the severity info."
    return format_exam_toml([ExamTable(name=protocol.name, series=tuple(series))], comment)


def _convert_series(protocol: ExamProtocol, series: ExamSeries) -> SeriesProtocol:
    assert series.protocol
    fields = dict(series.protocol)
    if series.state != "approved":
        fields["severity"] = Severity.INFO
        fields["parameters"] = {
            key: rule.model_copy(update={"severity": None})
            for key, rule in series.protocol.parameters.items()
        }
    is_required = protocol.is_approved and series.is_confirmed and series.is_required
    return SeriesProtocol(**fields, required=is_required)
