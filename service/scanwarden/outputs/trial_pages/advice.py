"""Describes findings in the plain words of a letter to a site."""

import re

from scanwarden.schemas.report import Finding

# The faults of the transfer, by code or code prefix. The subject need not be scanned again.
_TRANSFER_CODES = ("input.", "series.incomplete", "series.resubmitted", "visit.different_person")
_REPEAT_ADVICE = re.compile(r"\b(repeat|rescan)\b", re.IGNORECASE)
# By code, or else by the code's first part.
_SUMMARIES = {
    "analysis": "Our software could not analyse this scan",
    "anatomy.mismatch": "The images do not show the expected body part",
    "cardiac.coverage": "The slices do not cover the heart well enough",
    "input": "The files are inconsistent",
    "input.identifiers": "The files seem to hold personal details",
    "input.lossy": "The images were compressed with loss of detail",
    "input.unreadable": "We could not read the files",
    "input.unrecognized": "The files are in a format that we cannot read",
    "phantom": "A phantom test is outside its limit or could not be measured",
    "protocol": "The scan does not follow the protocol",
    "protocol.unchecked": "Part of the protocol could not be checked",
    "quality": "The image quality is in doubt",
    "quality.blank": "Some images are blank",
    "quality.blur": "The images are blurred",
    "quality.coverage": "Part of the brain is outside the images",
    "quality.ghosting": "The images have ghosts",
    "quality.misalignment": "A slice is out of line with the others",
    "quality.motion": "The subject seems to have moved",
    "quality.no_signal": "The images hold only noise",
    "quality.noise": "The images are noisy",
    "quality.wrap": "Anatomy wraps around into the images",
    "scanner": "The scanner needs a check",
    "series.incomplete": "Images are missing",
    "series.resubmitted": "Duplicate images",
    "study.missing_series": "A required series has not arrived",
    "study.patient_conflict": "The study holds images of more than one person",
    "visit.coil_changed": "Another coil",
    "visit.different_person": "Possible mix-up of subjects",
    "visit.missing": "Missing visit",
    "visit.parameters_changed": "Other scan settings",
    "visit.scanner_changed": "Another scanner",
}


def is_fixed_by_resending(finding: Finding) -> bool:
    """Return whether sending the right files again may remove `finding`."""
    return finding.code.startswith(_TRANSFER_CODES)


def remove_repeat_advice(message: str) -> str:
    """Return `message` without its later sentences that ask to repeat the scan."""
    first, *others = re.split(r"(?<=\.) (?=[A-Z])", message)
    return " ".join([first, *(text for text in others if not _REPEAT_ADVICE.search(text))])


def summarize_finding(finding: Finding) -> str:
    """Return a short sentence for `finding`, or an empty string if its message must suffice."""
    summary = _SUMMARIES.get(finding.code) or _SUMMARIES.get(finding.code.partition(".")[0])
    return f"{summary}." if summary else ""
