"""Pixel checks on every series flood neither the PACS nor the alert channels."""

import json

import numpy as np
import pytest
from scipy import ndimage
from sqlalchemy import select

from scanwarden.settings.network import Destination
from scanwarden.storage.tables import DeliveryRow, ReportRow
from tests.support.dicom import build_image
from tests.support.records import configure_destination

DAY_SECONDS = 86400
DEFAULT_VERDICTS = Destination.model_fields["verdicts"].default


def build_limb_series(study_number, series_number, blank_index=None):
    """Return seven slices of a textured disc, of which one may be blank."""
    rng = np.random.default_rng(series_number)
    is_inside = np.hypot(*(np.mgrid[:96, :96] - 48)) < 34
    texture = 600 + 3000 * ndimage.gaussian_filter(rng.normal(size=(7, 96, 96)), 2)
    pixels = np.abs(is_inside * texture + rng.normal(0, 8, texture.shape) + 8j)
    return [
        build_image(
            image * (index != blank_index),
            StudyInstanceUID=f"1.{study_number}",
            SeriesInstanceUID=f"1.{study_number}.{series_number}",
            ImagePositionPatient=[0, 0, 4 * index],
            DeviceSerialNumber="7",
        )
        for index, image in enumerate(pixels)
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [({}, ["review"]), ({"verdicts": ["skipped", "review"]}, ["pass", "review"])],
)
def test_a_routine_pass_is_delivered_only_with_skipped_series(
    options, expected, start_service, archive, monkeypatch
):
    overrides = configure_destination(
        archive, **{"objects": ["sr"], "verdicts": DEFAULT_VERDICTS} | options
    )
    monkeypatch.setenv("SCANWARDEN_DESTINATIONS", overrides["destinations"])
    service = start_service()
    service.receive([*build_limb_series(1, 1), *build_limb_series(1, 2, blank_index=3)])
    service.advance(31)
    verdicts = {row.id: row.verdict for row in service.select(ReportRow)}
    assert sorted(verdicts.values()) == ["pass", "review"]
    assert sorted(verdicts[row.report_id] for row in service.select(DeliveryRow)) == expected


def test_one_fault_across_an_exam_is_one_alert(start_service, webhook):
    webhook.start()
    channels = [{"name": "physics", "url": webhook.url}]
    service = start_service(alerts={"channels": channels, "weekly_digest": False})
    for study_number, series_number in ((1, 1), (1, 2), (1, 3), (2, 4)):
        service.receive(build_limb_series(study_number, series_number, blank_index=3))
        service.advance(31)
        service.advance(11)
    with service.data.transaction() as session:
        alerts = [json.loads(text) for text in session.scalars(select(DeliveryRow.content))]
    codes = [[notice["text"].partition(":")[0] for notice in alert["notices"]] for alert in alerts]
    assert codes == [["quality.blank"]] * 2


def test_a_figure_of_whole_slices_expires_with_the_images(start_service):
    service = start_service(storage={"image_days": 1})
    service.receive(build_limb_series(1, 1))
    figure_counts = []
    for seconds in (700, DAY_SECONDS, 10):
        service.advance(seconds)
        figure_counts.append(len(list(service.data.results.glob("*.png"))))
    assert (figure_counts[0], figure_counts[-1]) == (1, 0)
