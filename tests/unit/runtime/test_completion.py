"""A series with as many images as its headers state is analyzed before `pause_seconds` (1 s)."""

from unittest.mock import Mock

import pytest
from sqlalchemy.orm import Session

from scanwarden.runtime import dispatch
from scanwarden.storage.reports import get_reports
from scanwarden.storage.tables import ReportRow, StackRow
from tests.support.dicom import build_axial_series, build_cine_slice, build_enhanced_object

PHILIPS = (0x2001, "Philips Imaging DD 001")


def add_private_value(images, block, offset, vr, value):
    for image in images:
        image.private_block(*block, create=True).add_new(offset, vr, value)
    return images


def build_philips_series(depths, dynamic_count=1, **attributes):
    images = add_private_value(build_axial_series(depths, **attributes), PHILIPS, 0x18, "SL", 5)
    return add_private_value(images, PHILIPS, 0x81, "IS", dynamic_count)


def build_siemens_series(depths, extra_parameters=b""):
    protocol = (b"sSliceArray.lSize\t = \t5\n" + extra_parameters).ljust(200)
    block = (0x0029, "SIEMENS CSA HEADER")
    return add_private_value(build_axial_series(depths), block, 0x20, "OB", protocol)


def build_ge_cine(slice_count, phases=range(10), image_count=40):
    counts = {"CardiacNumberOfImages": 10, "ImagesInAcquisition": image_count}
    return [
        image
        for index in range(slice_count)
        for image in build_cine_slice(index, phases, Manufacturer="GE MEDICAL SYSTEMS", **counts)
    ]


def list_states_after(service, seconds):
    service.advance(seconds)
    return [row.state.name for row in service.select(StackRow)]


@pytest.mark.parametrize(
    "build_series",
    [
        lambda: build_philips_series(range(5)),
        lambda: build_siemens_series(range(5)),
        lambda: build_ge_cine(4),
    ],
)
def test_the_analysis_starts_with_the_last_stated_image(start_service, build_series):
    *images, last = build_series()
    (service := start_service()).receive(images)
    assert list_states_after(service, 0.05) == []
    service.receive([last])
    assert list_states_after(service, 0.1) == ["PROVISIONAL"]


def test_the_frames_of_an_enhanced_object_count_as_images(start_service):
    (service := start_service()).receive([build_enhanced_object(build_philips_series(range(5)))])
    assert list_states_after(service, 0.1) == ["PROVISIONAL"]


UNPROVEN_SERIES = {
    "first dynamic": lambda: build_philips_series(range(5), dynamic_count=2),
    "first time point": lambda: build_philips_series(range(5), NumberOfTemporalPositions=2),
    "first repetition": lambda: build_siemens_series(range(5), b"lRepetitions = 1"),
    "first trigger": lambda: build_siemens_series(range(5), b"sPhysioImaging.lSignal1 = 0x2"),
    "echo-planar": lambda: build_philips_series(range(5), ScanningSequence="EP"),
    "too low a count": lambda: build_philips_series(range(6)),
    "repeated slice": lambda: build_philips_series([0, 1, 2, 3, 3]),
    "gap": lambda: build_philips_series([0, 1, 2, 3, 5]),
    "half of the phases": lambda: build_ge_cine(4, range(5), image_count=20),
}


@pytest.mark.parametrize("name", UNPROVEN_SERIES)
def test_a_series_that_may_be_partial_waits_for_the_pause(start_service, name):
    (service := start_service()).receive(UNPROVEN_SERIES[name]())
    assert "PROVISIONAL" not in list_states_after(service, 0.9)
    assert list_states_after(service, 0.2) == ["WAITING" if name == "gap" else "PROVISIONAL"]


def load_reports(service):
    with Session(service.data.database) as session:
        return get_reports(session, [row.id for row in service.select(ReportRow)])


@pytest.fixture
def job_class(monkeypatch):
    monkeypatch.setattr(dispatch, "Job", spy := Mock(wraps=dispatch.Job))
    return spy


@pytest.mark.parametrize("images", [build_axial_series(range(5)), build_ge_cine(3)])
def test_a_series_is_analyzed_during_the_pause(start_service, images, job_class):
    (service := start_service()).receive(images)
    assert list_states_after(service, 0.2) == ["RUNNING"]
    assert load_reports(service) == []
    assert list_states_after(service, 0.9) == ["PROVISIONAL"]
    assert job_class.call_count == 1


def test_a_sender_that_hesitates_gets_one_report_of_all_images(start_service, job_class):
    service, images = start_service(), build_axial_series(range(9))
    for start in (0, 3, 6):
        service.receive(images[start : start + 3])
        assert list_states_after(service, 0.5) == ["RUNNING"]
    assert list_states_after(service, 0.6) == ["PROVISIONAL"]
    assert [report.source.instances for report in load_reports(service)] == [9]
    assert job_class.call_count == 2


def test_images_with_a_series_uid_each_are_joined_during_the_pause(start_service):
    for index, image in enumerate(images := build_axial_series(range(9))):
        image.SeriesInstanceUID = f"1.2.{index}"
    (service := start_service()).receive(images)
    assert list_states_after(service, 0.2) == ["RUNNING"]
    service.advance(0.9)
    assert [report.source.instances for report in load_reports(service)] == [9]


def test_a_head_that_lacks_stated_slices_is_not_analyzed_during_the_pause(start_service):
    (service := start_service()).receive(build_philips_series(range(4)))
    assert list_states_after(service, 0.9) == []
