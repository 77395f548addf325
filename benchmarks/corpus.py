"""The corpus, and its fixed split into subjects to fit on and subjects to test on.

`python -m benchmarks.corpus MODEL` prints the table that a shipped model is made from.
"""

import csv
import hashlib
import os
import sys
from pathlib import Path

from pydicom import dcmread
from pydicom.uid import generate_uid

HELD_OUT_SITE = "MSLUB-3T"


def get_corpus_directory() -> Path:
    if "SCANWARDEN_CORPUS" not in os.environ:
        sys.exit("Set SCANWARDEN_CORPUS to the unpacked corpus.")
    return Path(os.environ["SCANWARDEN_CORPUS"]).resolve()


def list_brain_scans() -> list[dict[str, str]]:
    """Return the rows of brain/scans.csv, with absolute paths and a `split` of train or test."""
    directory = get_corpus_directory() / "brain"
    with (directory / "scans.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row["path"] = str(directory / row["path"])
        row["mask"] = row["mask"] and str(directory / row["mask"])
        row["split"] = "test" if _is_held_out(row) else "train"
    return rows


def list_clinical_brain_scans() -> list[dict[str, str]]:
    """Return the heads of clinical/index.csv, in the form of `list_brain_scans`."""
    directory = get_corpus_directory() / "clinical"
    with (directory / "index.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["path"].startswith("brain/")]
    for row in rows:
        row["subject"] = Path(row["path"]).name.split("_")[0]
        row |= {"path": str(directory / row["path"]), "mask": "", "status": "clinical"}
        row["split"] = "test" if row["site"] == HELD_OUT_SITE or _is_held_out(row) else "train"
    return rows


def _is_held_out(row: dict[str, str]) -> bool:
    """Select by a hash of the ID: 1 in 4 healthy subjects, 1 in 2 gliomas and clinical heads."""
    modulus = {"healthy": 4, "glioma": 2, "clinical": 2}.get(row["status"])
    digest = int(hashlib.sha256(row["subject"].encode()).hexdigest(), 16)
    return modulus is not None and digest % modulus == 0


def write_study_copies(series: Path, count: int, output_directory: Path) -> list[Path]:
    """Write `count` copies of `series` as studies with new UIDs, and return their files."""
    datasets = [dcmread(path) for path in sorted(series.iterdir())]
    paths = []
    output_directory.mkdir(exist_ok=True)
    for index in range(count):
        (output_directory / f"{index:04}").mkdir()
        study_uid, series_uid = generate_uid(), generate_uid()
        for dataset in datasets:
            dataset.StudyInstanceUID, dataset.SeriesInstanceUID = study_uid, series_uid
            dataset.SOPInstanceUID, dataset.PatientID = generate_uid(), str(index)
            paths.append(output_directory / f"{index:04}" / f"{len(paths):06}.dcm")
            dataset.save_as(paths[-1], enforce_file_format=True)
    return paths


def is_healthy_t1(row: dict[str, str]) -> bool:
    return (row["contrast"], row["status"]) == ("T1", "healthy")


def list_all_slices() -> list[dict[str, str]]:
    """Return all slices. `split` holds out 1 in 2 ABIDE sites, `subject_split` 1 in 4 IDs."""
    directory = get_corpus_directory() / "sagittal"
    with (directory / "slices.csv").open() as file:
        rows = list(csv.DictReader(file))
    sites = sorted({row["site"] for row in rows if row["dataset"] == "ABIDE"}, key=str.lower)
    for row in rows:
        row["path"] = str(directory / row["path"])
        row["split"] = "test" if row["site"] in sites[1::2] else "train"
        row["subject_split"] = "test" if _is_held_out(row | {"status": "healthy"}) else "train"
    return rows


def list_1_mm_slices() -> list[dict[str, str]]:
    """Return the 1 mm sagittal slices, except those rated doubtful."""
    return [r for r in list_all_slices() if r["dataset"] != "IXI" and r["rating"] != "doubtful"]


def list_cardiac_patients() -> list[dict[str, str]]:
    """Return ACDC's patients. Each group is split by ID hash: 4 test, 2 tune and 14 train."""
    rows = []
    for directory in sorted(
        (get_corpus_directory() / "cardiac" / "acdc").iterdir(), key=_hash_name
    ):
        info = dict(line.split(": ") for line in (directory / "Info.cfg").read_text().splitlines())
        rank = sum(row["group"] == info["Group"] for row in rows)
        split = "test" if rank < 4 else "tune" if rank < 6 else "train"
        rows.append(
            {"path": str(directory), "subject": directory.name, "site": "ACDC"}
            | {"group": info["Group"], "split": split}
        )
    return sorted(rows, key=lambda row: row["subject"])


def _hash_name(path: Path) -> str:
    return hashlib.sha256(path.name.encode()).hexdigest()


def list_training_rows(model: str, abide_split: str = "train") -> list[dict[str, str]]:
    """Return the rows that the shipped `model` is trained on."""
    if model == "scanner-signature":
        return [row for row in list_all_slices() if row["subject_split"] == "train"]
    if model.startswith("cardiac"):
        splits = ("train", "tune") if model == "cardiac-sax" else ("train",)
        return [row for row in list_cardiac_patients() if row["split"] in splits]
    scans = [row for row in list_brain_scans() if row["split"] == "train"]
    if model in ("brain-t2", "brain-flair"):
        sys.exit(f"{model} needs lesions masked: run `python -m benchmarks.brain_references`.")
    if model == "brain-motion":
        slices = [
            r for r in list_1_mm_slices() if r["split"] == abide_split or r["site"] == "OASIS"
        ]
        return [row for row in scans if row["site"] != "MSLUB"] + slices
    healthy = list(filter(is_healthy_t1, scans))
    return {"brain-t1": healthy, "brain-mask": [row for row in healthy if row["mask"]]}[model]


if __name__ == "__main__":
    columns = ["path", "subject", "site", "mask", "rating", "vendor", "field_t"]
    table = csv.DictWriter(sys.stdout, columns, extrasaction="ignore")
    table.writeheader()
    table.writerows(list_training_rows(*sys.argv[1:]))
