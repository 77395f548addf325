import json
from pathlib import Path

import pytest
from pydantic import ValidationError

from scanwarden.schemas.report import Finding, Measurement, Report, StudyReport

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize(("name", "record"), [("report", Report), ("study", StudyReport)])
def test_the_published_schema_is_current(name, record):
    published = json.loads((DOCS / f"{name}.schema.json").read_text())
    assert published == record.model_json_schema(), "run `make schemas`"


@pytest.mark.parametrize("value", [None, float("nan"), float("inf")])
def test_a_measurement_is_a_finite_number_or_has_a_reason(value):
    with pytest.raises(ValidationError):
        Measurement(value=value)


def test_anatomy_never_fails_a_scan():
    with pytest.raises(ValidationError, match="at most 'review'"):
        Finding(code="brain.outlier", kind="anatomy", severity="fail", message="")
