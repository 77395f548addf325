"""Tells a value that identifies a person from a pseudonym or an anonymizer's placeholder."""

import re
from datetime import date

from scanwarden.imaging.trial_attributes import is_placeholder

_GENERIC_WORD = re.compile(
    r"patient|subject|subj?|participant|volunteer|proband|control|phantom|sample|test|trial|study"
    r"|research|site|staff|user|operator|physician|doctor|(sur|first|last)?name|first|last|id"
    r"|pseudo\w*|coded?|blind(ed)?|hidden|identified|not|mri?|qa|acr|baseline|visit",
    re.IGNORECASE,
)
_NAME_WORD = r"[^\W\d_]+(?:['.-][^\W\d_]+)*\.?"
_NAME_IN_TEXT = re.compile(
    rf"\b({_NAME_WORD}\^{_NAME_WORD})(?!\w)"
    rf"|\b(?i:patient|patient ?name|name) ?[:=] ?({_NAME_WORD},? {_NAME_WORD})"
)
# An e-mail address, a US social security number, or a labelled birth date or record number.
_IDENTIFIER_IN_TEXT = re.compile(
    r"\w@[a-z][\w-]*\.[a-z]{2}|\b(?!000)\d{3}-\d\d-\d{4}\b"
    r"|\b(dob|born|birth ?date|date of birth|mrn|ssn|nhs ?(no|number))\W{0,3}\d[\d./ -]{4}",
    re.IGNORECASE,
)
# Anonymizers keep only the year, as its middle or its end, or only the month, as its first day.
_ROUNDED_DAYS = ((6, 15), (6, 30), (7, 2), (12, 31))
_MIN_BIRTH_YEAR = 1901
# An operator registers a phantom with the date of the scan.
_MIN_AGE_DAYS = 7


def is_person_name(text: str) -> bool:
    """Return whether any value in `text` has a family and a given name, and is not a code."""
    for name in re.split(r"[\\=]", text):
        # Older dcm2niix replaces the separators by underscores.
        words = re.findall(r"[^\s^,_]+" if name.istitle() else r"[^\s^,]+", name)
        is_worded = len(words) > 1 and all(re.fullmatch(_NAME_WORD, word) for word in words)
        if is_worded and not any(map(_is_generic_word, words)):
            is_initials = all(len(word) <= 2 and word.isascii() for word in words)
            if not is_initials:
                return True
    return False


def is_birth_date(birth: date | None, acquired: date | None) -> bool:
    """Return whether `birth` is a plausible date that has not been rounded."""
    if birth is None or birth.year < _MIN_BIRTH_YEAR:
        return False
    is_rounded = birth.day == 1 or (birth.month, birth.day) in _ROUNDED_DAYS
    return not is_rounded and (acquired is None or (acquired - birth).days > _MIN_AGE_DAYS)


def is_contact_detail(text: str) -> bool:
    """Return whether `text`, an address or a telephone number, is more than a placeholder."""
    words = re.findall(r"[^\W_]+", text)
    return len(set("".join(words))) > 2 and not any(map(_is_anonymizer_word, words))


def has_identifier(text: str) -> bool:
    """Return whether the free text `text` has a name, or a value in an identifier's format."""
    names = (match[1] or match[2] for match in _NAME_IN_TEXT.finditer(text))
    return bool(_IDENTIFIER_IN_TEXT.search(text)) or any(map(is_person_name, names))


def _is_anonymizer_word(word: str) -> bool:
    return len(word) > 1 and is_placeholder(word)


def _is_generic_word(word: str) -> bool:
    return _is_anonymizer_word(word) or bool(_GENERIC_WORD.fullmatch(word))
