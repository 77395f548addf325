"""The worklist as CSV. No report is parsed, since an export may cover every one."""

import csv
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import batched
from types import SimpleNamespace

from sqlalchemy import Engine, case, null, select
from sqlalchemy.orm import Session

from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.review import Decision
from scanwarden.storage import worklist
from scanwarden.storage.scanners import get_scanner_names
from scanwarden.storage.tables import DecisionRow, EntryDetailsRow, ExamRow, StudyRow, WorklistRow
from scanwarden.utils.tables import encode_table, escape_formula
from scanwarden.utils.times import format_iso_time

_BATCH_SIZE = 2000
_COLUMNS = {
    "id": WorklistRow.id,
    "created_at": WorklistRow.created_at,
    "patient_id": StudyRow.patient_id,
    "patient_name": StudyRow.patient_name,
    "accession": StudyRow.accession,
    "description": WorklistRow.description,
    "study_uid": StudyRow.uid,
    "series_uids": EntryDetailsRow.series_uids,
    "scanner": WorklistRow.scanner,
    "route": case((~WorklistRow.is_study, WorklistRow.route)),
    "verdict": WorklistRow.verdict,
    "decision": WorklistRow.decision,
    "comment": null(),
    "findings": case((~WorklistRow.is_study, EntryDetailsRow.findings)),
    "reason": WorklistRow.headline,
    "scanner_name": WorklistRow.scanner,
    "exam_date": case((ExamRow.has_date, ExamRow.exam_date)),
    "subject": ExamRow.subject,
    "visit": ExamRow.visit,
    "site": ExamRow.site,
    "repeated_by": WorklistRow.repeated_by,
}
_DECISION, _COMMENT, _SCANNER_NAME = map(
    list(_COLUMNS).index, ("decision", "comment", "scanner_name")
)
_SELECT_CELLS = (
    select(
        *_COLUMNS.values(), EntryDetailsRow.measurement_names, EntryDetailsRow.measurement_values
    )
    .select_from(WorklistRow)
    .join(EntryDetailsRow, EntryDetailsRow.number == WorklistRow.number)
    .join(StudyRow, StudyRow.key == WorklistRow.study_key)
    .join(ExamRow, ExamRow.study_key == WorklistRow.study_key)
    .order_by(*worklist.ENTRY_ORDER)
)


def export_worklist(database: Engine, filters: worklist.WorklistFilters) -> Iterator[bytes]:
    """Return the chunks of the CSV. The first query runs now, so that an outage raises here."""
    with Session(database) as session:
        numbers = worklist.find_entry_numbers(session, filters)

    def generate_chunks() -> Iterator[bytes]:
        yield b"".join(encode_table([*_COLUMNS, *CATALOG.measurements], ()))
        for batch in batched(numbers, _BATCH_SIZE, strict=False):
            # No transaction stays open while the caller reads.
            with Session(database) as session:
                chunk = _encode_entries(session, batch)
            yield chunk

    return generate_chunks()


def _encode_entries(session: Session, numbers: Sequence[int]) -> bytes:
    rows = session.connection().execute(_SELECT_CELLS.where(WorklistRow.number.in_(numbers))).all()
    comments = _load_comments(session, [row[0] for row in rows if row[_DECISION]])
    scanner_names = get_scanner_names(session)
    parts: list[str] = []
    # The measurements need no quoting, so they bypass the writer, and end its line.
    writer = csv.writer(SimpleNamespace(write=lambda line: parts.append(line.removesuffix("\r\n"))))
    for *cells, names, values in rows:
        cells[1], cells[_COMMENT] = format_iso_time(cells[1]), comments.get(cells[0])
        cells[_SCANNER_NAME] = scanner_names.get(cells[_SCANNER_NAME])
        writer.writerow([cell and escape_formula(cell) for cell in cells])
        parts.append(_build_measurement_template(names).format(*values.split(",")))
    return "".join(parts).encode(errors="backslashreplace")


def _load_comments(session: Session, report_ids: Sequence[str]) -> dict[str, str]:
    """Return the comment of the latest decision on each of `report_ids`."""
    query = select(DecisionRow.report_id, DecisionRow.document).order_by(DecisionRow.number)
    rows = session.execute(query.where(DecisionRow.report_id.in_(report_ids)))
    return {report_id: Decision.model_validate_json(text).comment for report_id, text in rows}


@lru_cache(maxsize=1024)
def _build_measurement_template(names: str) -> str:
    """Return a format string that puts the values of `names` in their columns."""
    fields = {name: f"{{{index}}}" for index, name in enumerate(names.split(","))}
    return "".join("," + fields.get(name, "") for name in CATALOG.measurements) + "\r\n"
