"""The demo's DICOM exams: normal ones, and others with one fault each."""

import time
from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np
from pydicom import Dataset
from sqlalchemy.orm import Session

from scanwarden.demo import acr_phantom as acr
from scanwarden.demo import anatomy
from scanwarden.demo.datasets import build_exam, build_head_images
from scanwarden.runtime.baselines.operations import approve_version
from scanwarden.runtime.service import Service
from scanwarden.schemas.baseline import BaselineKind
from scanwarden.settings.analysis import ScannerAlias
from scanwarden.storage import baselines
from scanwarden.storage.tables import BaselineRow
from scanwarden.utils.arrays import Floats

PROTOCOL = """
applies_to = { protocol_name = "T1 MPRAGE" }
parameters = { te_ms = { min = 2.8, max = 3.2 }, flip_deg = 9, field_t = 3 }
"""
SCANNERS = tuple(ScannerAlias(id=id, match={"station": id}) for id in ("demo-3t", "demo-1.5t"))
_SCANNER_3T = {"StationName": "demo-3t", "MagneticFieldStrength": 3}
_SCANNER_1_5T = {"StationName": "demo-1.5t", "MagneticFieldStrength": 1.5}
_CINE = _SCANNER_1_5T | {
    "SeriesDescription": "Cine short axis",
    "ScanningSequence": "GR",
    "RepetitionTime": 3,
    "EchoTime": 1.4,
    "FlipAngle": 60,
    "PixelSpacing": [anatomy.CINE_PIXEL_MM] * 2,
    "SliceThickness": 8,
    "ImageOrientationPatient": [0.7071, 0.7071, 0, -0.35, 0.35, -0.8689],
    "PatientSize": 1.75,
    "PatientWeight": 74,
}
_PHANTOM = _SCANNER_3T | {
    "SeriesDescription": "Daily phantom",
    "ScanningSequence": "SE",
    "RepetitionTime": 500,
    "EchoTime": 20,
    "PixelSpacing": [1, 1],
    "SliceThickness": 5,
    "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
}
_ACR = (
    _PHANTOM | _SCANNER_1_5T | {"SeriesDescription": "ACR T1", "PixelSpacing": [acr.PIXEL_MM] * 2}
)
_BASELINE_DAYS, _MONITORED_DAYS, _FAULTY_DAYS = 14, 10, 5
_TIMEOUT_SECONDS = 60


def generate_exams(service: Service) -> Iterator[list[Dataset]]:
    """Yield the images of each exam. Midway, approve the phantom's baseline in `service`."""
    rng, head = np.random.default_rng(0), anatomy.generate_head()
    today = {"SeriesDate": _format_date(0)}

    def build_phantom_exam(days_ago: int) -> list[Dataset]:
        is_faulty = days_ago < _FAULTY_DAYS
        pixels = anatomy.add_rician_noise(
            anatomy.generate_phantom(), rng.normal(10 if is_faulty else 8, 0.1), rng
        )
        attributes = {
            "SeriesDate": _format_date(days_ago),
            "ImagingFrequency": round(rng.normal(127.74, 6e-5), 6),
            "SoftwareVersions": "2.0" if is_faulty else "1.0",
        }
        return build_exam("Phantom", pixels[None, None], 5, _PHANTOM | attributes)

    def build_head_exam(
        name: str, voxels: Floats = head, noise: float = 18, **overrides: object
    ) -> list[Dataset]:
        noisy = anatomy.add_rician_noise(voxels, noise, rng)
        return build_head_images(name, noisy, _SCANNER_3T | today | overrides)

    def build_heart_exam(name: str, frames: Floats) -> list[Dataset]:
        return build_exam(
            name, anatomy.add_rician_noise(frames, 14, rng), -anatomy.CINE_SLICE_MM, _CINE | today
        )

    def build_acr_exam(days_ago: int, phantom: acr.AcrPhantom) -> list[Dataset]:
        pixels = acr.generate_acr_slices(phantom, rng)[None]
        attributes = _ACR | {"SeriesDate": _format_date(days_ago)}
        return build_exam("ACR phantom", pixels, acr.SLICE_SPACING_MM, attributes)

    for days_ago in reversed(range(_MONITORED_DAYS, _MONITORED_DAYS + _BASELINE_DAYS)):
        yield build_phantom_exam(days_ago)
    ghosted = head + 0.18 * np.roll(head, head.shape[1] // 2, axis=1)
    yield (first_attempt := build_head_exam("Repeated head", ghosted))
    study_uid = first_attempt[0].StudyInstanceUID
    yield build_head_exam(
        "Repeated head", SeriesNumber=2, StudyInstanceUID=study_uid, FrameOfReferenceUID=study_uid
    )
    yield build_heart_exam("Good heart", anatomy.generate_cine())
    yield build_head_exam("Ghosted head", ghosted)
    yield build_head_exam("Wrong echo time", EchoTime=4.6)
    yield build_heart_exam(
        "Dilated heart", anatomy.generate_cine(radius_mm=37, ejection_fraction=0.22)
    )
    _approve_phantom_baseline(service)
    for days_ago in reversed(range(_MONITORED_DAYS)):
        yield build_phantom_exam(days_ago)
    yield build_head_exam("Dark region", anatomy.generate_head(lesion=True))
    yield [
        image for image in build_head_exam("Missing slices") if not 50 <= image.InstanceNumber < 56
    ]
    shifted = anatomy.generate_cine()
    shifted[:, 4] = np.roll(shifted[:, 4], 9, axis=2)
    yield build_heart_exam("Shifted slice", shifted)
    # A coil element fails week by week, and then a week is missed.
    for days_ago, shading in ((31, 0.04), (24, 0.06), (17, 0.11), (10, 0.45)):
        yield build_acr_exam(days_ago, acr.AcrPhantom(shading=shading))


def _format_date(days_ago: int) -> str:
    return f"{datetime.now().astimezone() - timedelta(days_ago):%Y%m%d}"


def _approve_phantom_baseline(service: Service) -> None:
    """Wait for the proposed baseline and approve it, so that later drift needs attention."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with Session(service.data.database) as session:
            proposed = baselines.find_versions_in_use(
                session, BaselineRow.kind == BaselineKind.SCANNER
            )
        for row in proposed:
            with service.coordinator.transaction() as session:
                return approve_version(
                    session, service.data, baselines.get_baseline(session, row.id), None
                )
        time.sleep(0.2)
    return None
