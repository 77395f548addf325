"""Reads the Clinical Trial attributes of a DICOM header."""

import re

from scanwarden.imaging.header import Header
from scanwarden.schemas.trial_labels import NO_LABELS, TrialLabels, clean_label

# By field of `TrialLabels`: the keywords, in order of preference.
_KEYWORDS = {
    "subject": ("ClinicalTrialSubjectID", "ClinicalTrialSubjectReadingID"),
    "visit": ("ClinicalTrialTimePointID", "ClinicalTrialTimePointDescription"),
    "site": ("ClinicalTrialSiteID", "ClinicalTrialSiteName"),
}
_PLACEHOLDER = re.compile(
    r"anon(ym[a-z]*)?|de-?id(entified)?|removed|redacted|dummy|unknown|none|null|n/a|[x\W_]*",
    re.IGNORECASE,
)


def is_placeholder(text: str) -> bool:
    """Return whether `text` is what anonymizers write in place of a value, such as "REMOVED"."""
    return bool(_PLACEHOLDER.fullmatch(text))


def read_trial_labels(header: Header) -> TrialLabels:
    """Return the labels in `header`, without the placeholders that anonymizers write."""
    labels = {}
    for name, keywords in _KEYWORDS.items():
        texts = filter(None, map(header.get_text, keywords))
        if text := next((text for text in texts if not is_placeholder(text)), None):
            labels[name] = clean_label(text)
    return TrialLabels(**labels) if labels else NO_LABELS
