"""Recognizes the files and directories that accompany scans and hold none."""

import re
from collections.abc import Iterable

from scanwarden.inputs.workspace import ROOT_PREFIX

# Our own figures and maps, since the output of an earlier run may be inside the input.
OUTPUT_NAME = re.compile(r"[0-9a-f]{32}\.\w+\.(nii\.gz|png|jpg|gif|svg|pdf)")
_SUFFIXES = (
    # Documents, tables and sidecars.
    "txt|md|rst|rtf|pdf|docx?|odt|pptx?|xlsx?|ods|csv|tsv|json|xml|ya?ml|toml|log|bvals?|bvecs?"
    "|html?|xhtml|mht|chm|hlp|md5|sha1|sha256|sig|bib|cff"
    # Programs and their resources.
    "|exe|dll|ocx|sys|msi|cab|so|dylib|jar|jnlp|class|bat|cmd|sh|ps1|vbs|py|pyc|ipynb|js|css|xslt?"
    "|inf|ini|cfg|conf|config|manifest|properties|plist|lnk|url|lng|mui|qm|pdb|ttf|otf|woff2?"
    "|ico|icns|cur|svg|thm|safetensors"
)
_NAME = re.compile(
    rf".*\.({_SUFFIXES})(\.gz)?(;1)?"
    r"|\._.*|\.ds_store|(eh)?thumbs\.db|icon\r|lockfile|version"
    r"|.*(_xfm|genericaffine)\.(h5|mat)"
    r"|(readme|licen[cs]e|copying|changes|changelog|autorun)(\.[a-z]+)?"
    r"|.*(thumb|preview|icon|logo|splash|banner|folder|screenshot).*\.(png|jpe?g|gif|bmp)",
    re.IGNORECASE | re.DOTALL,
)
_PACKED_DOCUMENT = re.compile(
    rf".*\.(docx|xls[xm]|pptx|od[tsp]|jar|war|whl|svgz|({_SUFFIXES})\.gz)", re.IGNORECASE
)
# Copies of the visible files, or deleted ones.
_SKIPPED_DIRECTORY = re.compile(
    r"\.(git|hg|svn|datalad|venv|progress|snapshots?|zfs|trash(es|-\d+)?|spotlight-v100|fseventsd)"
    r"|\$recycle\.bin|system volume information|lost\+found|@eadir|__pycache__"
    rf"|{ROOT_PREFIX}.*",
    re.IGNORECASE,
)
_AUXILIARY_DIRECTORY = re.compile(
    r"\..*|__macosx|.*viewer.*|.*\.app|weasis.*|jre.*|ihe_pdi|thumb(nail)?s?|previews?|icons?"
    r"|html|help|docs?|code|stimuli|figures",
    re.IGNORECASE,
)
_AUXILIARY_MARKER = re.compile(r".*\.(dll|jar|dylib)|model\.json", re.IGNORECASE)


def is_housekeeping_name(name: str) -> bool:
    """Return whether `name` is that of a document, sidecar, program, thumbnail or system file."""
    return bool(_NAME.fullmatch(name))


def is_packed_document(name: str) -> bool:
    """Return whether `name` is that of a document or program whose format is zip or gzip."""
    return bool(_PACKED_DOCUMENT.fullmatch(name))


def is_skipped_directory(name: str) -> bool:
    """Return whether `name` is that of a version control, snapshot or trash directory."""
    return bool(_SKIPPED_DIRECTORY.fullmatch(name))


def is_auxiliary_directory(name: str) -> bool:
    """Return whether `name` is that of a hidden directory, or of a viewer's or a web page's."""
    return bool(_AUXILIARY_DIRECTORY.fullmatch(name))


def has_program_files(names: Iterable[str]) -> bool:
    """Return whether a directory with the files `names` holds a program's libraries or a model."""
    return any(map(_AUXILIARY_MARKER.fullmatch, names))
