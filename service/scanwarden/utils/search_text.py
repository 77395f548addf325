"""Normalizes text for a search that ignores case, accents and punctuation in names."""

import unicodedata

# Unicode has no decomposition for these letters.
_REPLACEMENTS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
    | {"þ": "th", "^": " ", ",": " ", "\0": " ", "'": "", "\u2019": ""}
)
_DIGRAPHS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"})


def fold_text(text: str) -> str:
    """Return `text` in lower case and without accents."""
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(c for c in decomposed if not unicodedata.combining(c)).translate(_REPLACEMENTS)


def list_spellings(text: str) -> list[str]:
    """Return the folded spellings of `text`, such as "muller" and "mueller" for "Müller"."""
    transliterated = unicodedata.normalize("NFC", text).casefold().translate(_DIGRAPHS)
    return list(dict.fromkeys(map(fold_text, (text, transliterated))))


def build_search_text(*parts: str | None) -> str:
    """Return each distinct word in all spellings of `parts`, separated by spaces."""
    spellings = (spelling for part in parts if part for spelling in list_spellings(part))
    return " ".join(dict.fromkeys(word for spelling in spellings for word in spelling.split()))


def parse_search_query(query: str) -> list[set[str]]:
    """Return the spellings of each word of `query`."""
    words = (spelling.split() for spelling in list_spellings(query))
    return [set(spellings) for spellings in zip(*words, strict=False)]
