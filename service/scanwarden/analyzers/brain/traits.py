"""Detects pediatric and contrast-enhanced scans from a header and a file name."""

import re
from pathlib import Path

from scanwarden.analyzers.brain.head import Traits
from scanwarden.imaging.body import is_child
from scanwarden.imaging.header import Header

_AGENT_KEYWORDS = ("ContrastBolusAgent", "ContrastBolusIngredient")
_NO_AGENT = re.compile(r"|none|no|n|n/?a|false|nein|non|native?|[-0. ]+")
# The patterns apply to lower-case text whose words are separated by one space.
_AGENT_NAME = r"(c|ce|cm|km|mdc|gd|gad|gado\w*|(c|k)ontrast\w*)"
_ENHANCED = re.compile(
    rf"\+ ?{_AGENT_NAME}\b|\bc ?\+|\b(post|with|w|mit|avec|con) ?{_AGENT_NAME}\b|\bpost\b"
    r"|\b(t1w?)?(ce|km|mdc|gd|gad|gado\w*|(c|k)ontrast[eo]?)\b|\bt1c\b"
)
_UNENHANCED = re.compile(
    rf"\b(pre|prae|no|non|wo|w o|without|ohne|vor|sans|sin|senza) ?{_AGENT_NAME}\b"
    r"|\bpost (op\w*|proc\w*|mortem|surg\w*|fossa)|\bce (no|none)\b"
)
# A subject, session or study may be named "post" or "ce" for any reason.
_UNRELATED_ENTITY = re.compile(r"(?<![a-z])(sub|ses|task|run)-[a-z0-9]+")


def read_traits(header: Header, path: str = "") -> Traits:
    """Return the traits that `header` states, or the name of the volume file at `path`."""
    agents = ((header.get_text(keyword) or "").strip().casefold() for keyword in _AGENT_KEYWORDS)
    file_name = _UNRELATED_ENTITY.sub("", Path(path).name.casefold())
    # A renamed series keeps the protocol name that it was copied from.
    description = header.get_text("SeriesDescription") or header.get_text("ProtocolName") or ""
    is_enhanced = (
        not all(map(_NO_AGENT.fullmatch, agents))
        or bool(header.get_values("ContrastBolusAgentSequence"))
        or any(map(_names_contrast_agent, (description, file_name)))
    )
    return Traits(post_contrast=is_enhanced, child=is_child(header))


def _names_contrast_agent(text: str) -> bool:
    words = re.sub(r"[^a-z0-9+]+", " ", text.casefold())
    return _ENHANCED.search(_UNENHANCED.sub("", words)) is not None
