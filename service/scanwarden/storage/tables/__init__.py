"""The database tables. Any change needs a migration.

Times are in seconds. `created_at` and `approved_at` are on the wall clock, except in `AlertRow`;
all others are on the `ServiceClock`.
"""

from scanwarden.storage.tables.base import Base
from scanwarden.storage.tables.baselines import (
    BaselineActionRow,
    BaselineRow,
    BaselineScanRow,
    BaselineVersionRow,
)
from scanwarden.storage.tables.drift import DigestWeekRow, DriftEventRow, PendingDigestRow
from scanwarden.storage.tables.images import InstanceRow, SeriesRow, StackRow, StackState, StudyRow
from scanwarden.storage.tables.maintenance import ClockRow, DeletedFileRow, ErasureRow
from scanwarden.storage.tables.outbox import AlertRow, DeliveryRow
from scanwarden.storage.tables.protocols import (
    ExamProtocolRow,
    ProtocolExamRow,
    ProtocolMemberRow,
    ProtocolVersionRow,
)
from scanwarden.storage.tables.reports import (
    DecisionRow,
    ReportRow,
    ReportSeriesRow,
    StudyReportRow,
)
from scanwarden.storage.tables.scanners import (
    ReportSourceRow,
    ScannerChangeRow,
    ScannerRedirectRow,
    ScannerRow,
    ScannerSourceRow,
)
from scanwarden.storage.tables.worklist import EntryDetailsRow, ExamRow, FormerNameRow, WorklistRow

__all__ = [
    "AlertRow",
    "Base",
    "BaselineActionRow",
    "BaselineRow",
    "BaselineScanRow",
    "BaselineVersionRow",
    "ClockRow",
    "DecisionRow",
    "DeletedFileRow",
    "DeliveryRow",
    "DigestWeekRow",
    "DriftEventRow",
    "EntryDetailsRow",
    "ErasureRow",
    "ExamProtocolRow",
    "ExamRow",
    "FormerNameRow",
    "InstanceRow",
    "PendingDigestRow",
    "ProtocolExamRow",
    "ProtocolMemberRow",
    "ProtocolVersionRow",
    "ReportRow",
    "ReportSeriesRow",
    "ReportSourceRow",
    "ScannerChangeRow",
    "ScannerRedirectRow",
    "ScannerRow",
    "ScannerSourceRow",
    "SeriesRow",
    "StackRow",
    "StackState",
    "StudyReportRow",
    "StudyRow",
    "WorklistRow",
]
