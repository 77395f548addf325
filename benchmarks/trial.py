"""A test trial with 12 planted problems, and how many reach the right site's letter.

3 sites, 30 subjects and 2 visits. The baselines are real T1 scans with invented headers. Five
follow-ups are real rescans; the others are synthetic, as are the scouts.

python -m benchmarks.trial DIRECTORY
"""

import html
import re
import sys
import zlib
from datetime import date, timedelta
from pathlib import Path

import nibabel
import numpy as np
from pydicom.uid import generate_uid

from benchmarks.corpus import is_healthy_t1, list_brain_scans
from scanwarden.imaging.nifti import load_nifti
from scanwarden.imaging.volume import Volume
from tests.support.rescans import simulate_rescan
from tests.support.service import run_cli
from tests.support.submissions import SIEMENS_T1, replace_with_zip, write_bids, write_dicom

BASELINE, FOLLOW_UP = VISITS = ("baseline", "month6")
# By site: its source in the corpus, and its scanner.
SITES = {
    "London": ("IXI-HH", {"Manufacturer": "Philips", "ManufacturerModelName": "Intera"}),
    "StLouis": ("OASIS", {"ManufacturerModelName": "Vision", "MagneticFieldStrength": 1.5}),
    "LosAngeles": ("ds000011", {"ManufacturerModelName": "Allegra"}),
}
PROTOCOL = """
name = "test-trial"
required_series = ["t1", "*scout*"]
[[visits]]
name = "baseline"
[[visits]]
name = "month6"
[[series]]
name = "t1"
applies_to = { route = "brain-t1" }
parameters = { te_ms = 3, tr_ms = { min = 1900, max = 2500 } }
[[series.variants]]
when = { vendor = "Philips" }
parameters = { flip_deg = 8 }
[[series.variants]]
when = { vendor = "Siemens" }
parameters = { flip_deg = 9 }
"""
# By subject and visit: the expected finding code, and the change to the headers.
PLANTED = {
    ("S102", FOLLOW_UP): ("protocol.deviation", {"FlipAngle": 15}),
    ("S104", FOLLOW_UP): ("visit.coil_changed", {"ReceiveCoilName": "Head 8"}),
    ("S106", BASELINE): ("input.identifiers", {"PatientName": "Okafor^Margaret"}),
    ("S108", FOLLOW_UP): ("visit.different_person", {}),
    ("S206", FOLLOW_UP): ("visit.scanner_changed", {"ManufacturerModelName": "Avanto"}),
    ("S207", FOLLOW_UP): ("series.resubmitted", {}),  # another site's scan, converted
    ("S208", BASELINE): ("visit.missing", {}),
    ("S209", FOLLOW_UP): ("visit.parameters_changed", {"RepetitionTime": 2000}),
    ("S302", FOLLOW_UP): ("series.resubmitted", {}),  # the baseline, with new UIDs
    ("S303", FOLLOW_UP): ("visit.scanner_changed", {"DeviceSerialNumber": "70412"}),
    ("S305", FOLLOW_UP): ("visit.missing", {}),
    ("S307", FOLLOW_UP): ("study.missing_series", {}),
}
# The planted flip angle is also a change since the baseline.
CONSEQUENCES = {("S102", FOLLOW_UP, "visit.parameters_changed")}
SUBJECT_SITES = {f"S{n}{i:02}": site for n, site in enumerate(SITES, 1) for i in range(1, 11)}


def select_heads():
    """Return each subject's paths, and a spare head's. Rescanned and held-out people come first."""
    heads = {}
    for number, (source, _) in enumerate(SITES.values(), 1):
        rows = [row for row in list_brain_scans() if is_healthy_t1(row) and row["site"] == source]
        people = {}
        for row in sorted(rows, key=lambda row: row["split"]):
            people.setdefault(row["subject"], []).append(Path(row["path"]))
        for index, paths in enumerate(sorted(people.values(), key=len, reverse=True)[:11], 1):
            heads[f"S{number}{index:02}"] = paths
    return heads


def load_head(path):
    volume = load_nifti(path)
    voxels = np.round(np.maximum(volume.voxels, 0) * (1000 / volume.voxels.max()))
    return Volume(voxels=voxels, affine=volume.affine)


def create_volume(heads, subject, visit, rng):
    """Return the T1 scan that is submitted for the `visit` of `subject`."""
    paths = heads[subject]
    if visit == BASELINE or subject == "S302":
        return load_head(paths[0])
    if subject == "S207":
        original = load_head(heads["S304"][0])
        image = nibabel.Nifti1Image(np.round(original.voxels * 0.6), original.affine)
        image = image.as_reoriented([[1, -1], [2, 1], [0, -1]])
        return Volume(voxels=image.get_fdata(), affine=image.affine)
    if subject == "S108":
        return load_head(heads["S111"][0])
    if len(paths) > 1:
        return load_head(paths[1])
    return simulate_rescan(load_head(paths[0]), rng, strength=0.5)


def create_scout(volume, rng):
    start = volume.voxels.shape[2] // 2
    voxels = volume.voxels[:, :, start : start + 3]
    return Volume(voxels=np.abs(voxels + rng.normal(0, 5, voxels.shape)), affine=volume.affine)


def write_visit(directory, heads, subject, visit):
    """Write one visit, and return its manifest row. Only London's rows name subject and visit."""
    site, index = SUBJECT_SITES[subject], int(subject[2:])
    code, changes = PLANTED.get((subject, visit), (None, {}))
    if code == "visit.missing":
        return None
    day = date(2025, 1, 6) + timedelta(days=7 * index + 182 * VISITS.index(visit))
    attributes = SIEMENS_T1 | SITES[site][1] | {"FlipAngle": 8 if site == "London" else 9}
    attributes |= {"DeviceSerialNumber": f"6600{subject[1]}", "PatientID": subject}
    attributes |= {"StudyInstanceUID": generate_uid(), "StudyDate": f"{day:%Y%m%d}", **changes}
    rng = np.random.default_rng(zlib.crc32(f"{subject} {visit}".encode()))
    series = {"T1w": (volume := create_volume(heads, subject, visit, rng), attributes)}
    if code != "study.missing_series":
        scout = {"ProtocolName": "scout", "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}
        scout |= {"ScanningSequence": "GR", "MRAcquisitionType": "2D", "RepetitionTime": 8}
        series["scout"] = create_scout(volume, rng), attributes | scout
    # Los Angeles sends every other follow-up in BIDS, after a baseline in DICOM.
    if site == "StLouis" or (site == "LosAngeles" and visit == FOLLOW_UP and index % 2):
        for suffix, (volume, header) in series.items():
            write_bids(volume, directory / site / "bids", subject, visit, header, suffix)
        return f"{site}/bids,,,{site}"
    labels = {"SubjectID": subject, "TimePointID": visit, "SiteID": site}
    labels = {f"ClinicalTrial{key}": value for key, value in labels.items() if site != "London"}
    exam_directory = directory / site / "dicom" / f"{subject}_{visit}"
    for volume, header in series.values():
        write_dicom(volume, exam_directory, header | labels)
    if site == "London":
        archive = replace_with_zip(exam_directory).relative_to(directory)
        return f"{archive},{subject},{visit},{site}"
    return f"{site}/dicom,,,"


def build_trial(directory, subjects=SUBJECT_SITES):
    heads = select_heads()
    rows = (write_visit(directory, heads, s, visit) for s in subjects for visit in VISITS)
    lines = ["path,subject,visit,site", *filter(None, dict.fromkeys(rows))]
    (directory / "protocols").mkdir()
    (directory / "protocols" / "trial.toml").write_text(PROTOCOL)
    (directory / "manifest.csv").write_text("\n".join(lines))


def read_letter_findings(letter):
    """Return the message of each finding outside the notes, by subject, visit and code."""
    findings = {}
    for name, section in re.findall(r'<section id="(\w+)">(.*?)</section>', letter, re.DOTALL):
        rows = re.findall(r"<tr><td>(.*?)</td><td>(.*?)</td>(.*?)</tr>", section, re.DOTALL)
        for subject, visit, cells in rows if name != "notes" else ():
            for code, text in re.findall(r'<p data-code="(.*?)">(.*?)</p>', cells, re.DOTALL):
                findings[subject, visit, code] = html.unescape(re.sub("<.*?>", "", text))
    return findings


def print_results(output_directory):
    findings, leaks = {}, []
    for site in SITES:
        letter = (output_directory / "sites" / f"{site}.html").read_text()
        own = {subject for subject, other in SUBJECT_SITES.items() if other == site}
        findings |= {
            key: text for key, text in read_letter_findings(letter).items() if key[0] in own
        }
        foreign = [*(SUBJECT_SITES.keys() - own), *(SITES.keys() - {site})]
        leaks += [(site, name) for name in foreign if name in letter]
    planted = {(*key, code) for key, (code, _) in PLANTED.items()}
    false = findings.keys() - planted - CONSEQUENCES
    for key in sorted(planted | findings.keys()):
        label = "false" if key in false else "found" if key in findings else "missed"
        print(label, *key, findings.get(key, ""), sep=" | ")
    print(
        f"Planted problems in the right letter: {len(planted & findings.keys())} of {len(planted)}"
    )
    print(f"False findings: {len(false)}. Other sites or their subjects in a letter: {leaks}")


def main(directory):
    if not (manifest := directory / "manifest.csv").exists():
        build_trial(directory)
    options = ("--protocols", directory / "protocols", "--out", directory / "qc")
    result = run_cli("screen", manifest, *options, timeout=3600)
    print(result.stdout, result.stderr, f"Exit status: {result.returncode}")
    print_results(directory / "qc")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
