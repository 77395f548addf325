"""The records of a trial that belong to no single scan."""

from pydantic import Field

from scanwarden.schemas.records import Record
from scanwarden.schemas.report import Finding


class VisitFinding(Record):
    """A finding about a subject's visit as a whole, such as a missing visit or series."""

    site: str | None = Field(description="Null if the subject's scans name no site.")
    subject: str | None = Field(description="Null for a study whose scans name no subject.")
    visit: str | None = Field(description="Null if the subject's scans name no visit.")
    finding: Finding
