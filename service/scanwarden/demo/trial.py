"""Writes a small generated trial: three sites' submissions, a manifest and a protocol."""

import json
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from io import BytesIO
from pathlib import Path
from typing import NamedTuple
from zipfile import ZipFile

import nibabel
import numpy as np
from pydicom import Dataset

from scanwarden.demo import anatomy
from scanwarden.demo.datasets import build_head_images
from scanwarden.errors import InputError
from scanwarden.utils.arrays import Floats
from scanwarden.utils.filesystem import create_directory, translate_write_errors
from scanwarden.utils.tables import write_table

MANIFEST_FILENAME, PROTOCOL_FILENAME = "manifest.csv", "protocol.toml"
# Site A sends zips, site B directories of DICOM files, and site C a BIDS dataset.
_NOISE_BY_SITE = {"A": 16, "B": 18, "C": 20}
_SUBJECTS_PER_SITE = 4
_VISIT_DAYS = {"baseline": 0, "month6": 182}
_START_DATE, _ENROLMENT_DAYS = date(2026, 1, 12), 7
_PROTOCOL = """\
name = "generated-trial"
required_series = ["t1"]
visits = [{ name = "baseline" }, { name = "month6" }]

[[series]]
name = "t1"
applies_to = { protocol_name = "*MPRAGE*" }
parameters = { field_t = 3, tr_ms = 2300, te_ms = { min = 2.8, max = 3.2 }, flip_deg = 9 }
"""


class Problem(NamedTuple):
    """What is wrong with one submission. The defaults leave it correct."""

    description: str = ""
    attributes: Mapping[str, object] = {}
    ghost_fraction: float = 0
    missing_slices: range = range(0)
    is_missing: bool = False
    copy_of: tuple[str, str] | None = None  # a subject and a visit
    is_other_person: bool = False


PROBLEMS = {
    ("A02", "baseline"): Problem("The echo time is outside the protocol", {"EchoTime": 4.6}),
    ("A03", "month6"): Problem("The images have ghosts", ghost_fraction=0.18),
    ("B01", "month6"): Problem("The visit is missing", is_missing=True),
    ("B02", "baseline"): Problem("Six slices are missing", missing_slices=range(50, 56)),
    ("B04", "month6"): Problem("The coil has changed", {"ReceiveCoilName": "Head 20"}),
    ("C02", "month6"): Problem("The baseline was sent again", copy_of=("C02", "baseline")),
    ("C03", "month6"): Problem("The head is another person's", is_other_person=True),
}


class _Submission(NamedTuple):
    site: str
    subject: str
    visit: str
    voxels: Floats
    attributes: dict[str, object]
    missing_slices: range


def write_trial(directory: Path) -> None:
    """Write the trial into `directory`. Raises `InputError` unless that is new or empty."""
    with translate_write_errors(directory):
        if any(create_directory(directory).iterdir()):
            raise InputError(f"{directory} is not empty. Name a new directory for the trial.")
        written = [_write_submission(item, directory) for item in _generate_submissions()]
        # BIDS file names give the subject and the visit, so one row lists the whole dataset.
        rows = [row for row in written if row]
        rows.append({"path": "site-C", "site": "C"})
        description = {"Name": "Generated heads, not patients", "BIDSVersion": "1.10.0"}
        (directory / "site-C" / "dataset_description.json").write_text(json.dumps(description))
        write_table(directory / MANIFEST_FILENAME, ["path", "subject", "visit", "site"], rows)
        (directory / PROTOCOL_FILENAME).write_text(_PROTOCOL)
        lines = [f"- {', '.join(key)}: {item.description}.\n" for key, item in PROBLEMS.items()]
        heading = "These images are generated, and show no person. The planted problems are:\n\n"
        (directory / "README.txt").write_text("".join([heading, *lines]))


def _generate_submissions() -> Iterator[_Submission]:
    rng, template = np.random.default_rng(0), anatomy.generate_head()
    subjects = [(site, n + 1) for site in _NOISE_BY_SITE for n in range(_SUBJECTS_PER_SITE)]
    for index, (site, number) in enumerate(subjects):
        subject, head = f"{site}{number:02}", anatomy.deform_head(template, index)
        earlier: dict[tuple[str, str], Floats] = {}
        for visit, days in _VISIT_DAYS.items():
            if (problem := PROBLEMS.get((subject, visit), Problem())).is_missing:
                continue
            if problem.is_other_person:
                head = anatomy.deform_head(template, len(subjects))
            ghost = problem.ghost_fraction * np.roll(head, head.shape[1] // 2, axis=1)
            voxels = anatomy.add_rician_noise(head + ghost, _NOISE_BY_SITE[site], rng)
            earlier[subject, visit] = earlier[problem.copy_of] if problem.copy_of else voxels
            day = _START_DATE + timedelta(days + number * _ENROLMENT_DAYS)
            attributes = {
                "PatientName": subject,
                "PatientID": subject,
                "StudyDate": f"{day:%Y%m%d}",
                "SeriesDate": f"{day:%Y%m%d}",
                "StationName": f"generated-{site}",
                "MagneticFieldStrength": 3,
                "ReceiveCoilName": "Head 32",
                **problem.attributes,
            }
            yield _Submission(
                site, subject, visit, earlier[subject, visit], attributes, problem.missing_slices
            )


def _write_submission(item: _Submission, directory: Path) -> dict[str, object] | None:
    """Return the submission's row of the manifest, if it needs its own."""
    site_directory = create_directory(directory / f"site-{item.site}")
    if item.site == "C":
        _write_bids_files(item, site_directory)
        return None
    images = build_head_images(item.subject, item.voxels, item.attributes)
    images = [image for image in images if image.InstanceNumber not in item.missing_slices]
    path = site_directory / f"{item.subject}-{item.visit}{'.zip' if item.site == 'A' else ''}"
    _write_dicom_files(images, path)
    labels = {"subject": item.subject, "visit": item.visit, "site": item.site}
    return {"path": path.relative_to(directory), **labels}


def _write_dicom_files(images: Sequence[Dataset], path: Path) -> None:
    """Write `images` into `path`, which is a zip or else a directory."""
    files = {f"{image.InstanceNumber:03}.dcm": image for image in images}
    if path.suffix != ".zip":
        for name, image in files.items():
            image.save_as(create_directory(path) / name, enforce_file_format=True)
        return
    with ZipFile(path, "w") as archive:
        for name, image in files.items():
            image.save_as(buffer := BytesIO(), enforce_file_format=True)
            archive.writestr(name, buffer.getvalue())


def _write_bids_files(item: _Submission, root: Path) -> None:
    (header,) = build_head_images(item.subject, item.voxels[..., :1], item.attributes)
    directory = create_directory(root / f"sub-{item.subject}" / f"ses-{item.visit}" / "anat")
    stem = f"sub-{item.subject}_ses-{item.visit}_T1w"
    image = nibabel.Nifti1Image(item.voxels.astype(np.int16), np.diag([2.0, 2, 2, 1]))
    image.header.set_xyzt_units("mm")
    nibabel.save(image, directory / f"{stem}.nii")
    texts = ("Manufacturer", "StationName", "ReceiveCoilName", "SeriesDescription")
    sidecar = {
        **{name: str(header.get(name)) for name in texts},
        **{name: float(header.get(name)) for name in ("MagneticFieldStrength", "FlipAngle")},
        **{
            name: float(header.get(name)) / 1000  # BIDS has seconds
            for name in ("RepetitionTime", "EchoTime", "InversionTime")
        },
    }
    (directory / f"{stem}.json").write_text(json.dumps(sidecar, indent=2))
