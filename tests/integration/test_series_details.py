"""Each vendor's exam date, start and duration."""

from datetime import date

import pytest

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.series_details import read_series_details
from scanwarden.imaging.assembly import assemble_stacks
from scanwarden.imaging.reading import read_instance
from tests.support.dicom import build_image


def read_file_details(path, settings):
    (stack,) = assemble_stacks([read_instance(str(path))])
    return read_series_details(ScanContext(stack, settings))


@pytest.mark.parametrize(
    ("name", "exam_date", "start", "duration_seconds"),
    [
        ("siemens_t1-mprage-prisma_1", date(2018, 6, 28), "11:43:09", 377),
        ("siemens_phantom-t1-xa30classic_1", date(2023, 1, 13), "19:36:47", 173),
        ("philips_t1-mprage-elition_1", date(2021, 9, 2), "13:00:13", 302),
        ("ge_localizer-3plane_1", date(2024, 8, 1), "12:22:35", 21),
        ("ge_phantom-acr-t1_1", None, None, 136),
        ("ge_cine-sax_SCD0000101", None, None, None),
    ],
)
def test_header_times(corpus, settings, name, exam_date, start, duration_seconds):
    details = read_file_details(min((corpus / "dicom" / name).iterdir()), settings)
    assert (details.exam_date, details.has_contrast_agent) == (exam_date, False)
    assert (details.started_at and str(details.started_at.time())) == start
    assert details.duration_seconds == pytest.approx(duration_seconds, abs=0.5)


@pytest.mark.parametrize(("agent", "expected"), [("Gadovist", True), ("NONE", False), ("", False)])
def test_contrast_agent(tmp_path, settings, agent, expected):
    build_image(ContrastBolusAgent=agent).save_as(
        path := tmp_path / "image", enforce_file_format=True
    )
    assert read_file_details(path, settings).has_contrast_agent is expected
