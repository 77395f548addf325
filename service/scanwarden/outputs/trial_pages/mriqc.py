"""Writes MRIQC's group tables, with the measurements whose definition is the same as MRIQC's."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from scanwarden.pipeline.registry import CATALOG
from scanwarden.schemas.report import Report
from scanwarden.utils.filesystem import create_directory

_DIRECTORY = "mriqc"
# Our measurement, by MRIQC's column. docs/reference/mriqc.md compares the definitions.
_ANATOMICAL_COLUMNS = {
    "cjv": "cjv",
    "cnr": "cnr",
    "efc": "efc",
    "icvs_csf": "csf_fraction",
    "icvs_gm": "gm_fraction",
    "icvs_wm": "wm_fraction",
    "snr_wm": "snr_wm",
    "snrd_wm": "snr",
}
COLUMNS_BY_SUFFIX = {
    **dict.fromkeys(("T1w", "T2w", "FLAIR"), _ANATOMICAL_COLUMNS),
    "bold": {
        "dummy_trs": "dummy_volumes",
        "dvars_std": "dvars",
        "fd_mean": "fd_mean",
        "tsnr": "tsnr",
    },
    "dwi": {"fd_mean": "fd_mean", "ndc": "dwi_neighbour_correlation"},
}
_SUFFIXES_BY_ANALYZER = {"fmri": "bold", "diffusion": "dwi"}
_BIDS_ENTITIES = re.compile(r"sub-[A-Za-z0-9+]+(_[a-z]+-[A-Za-z0-9+]+)*(?=_[A-Za-z0-9]+\.)")


class GroupRow(NamedTuple):
    """One scan's row in the table of `suffix`. `entities` is its BIDS name before the suffix."""

    suffix: str
    entities: str
    report_id: str
    cells: tuple[str, ...]


def build_group_row(report: Report) -> GroupRow | None:
    """Return the row of `report`, or None if MRIQC has no table for its kind of scan."""
    route = CATALOG.routes.get(report.route)
    suffix = _SUFFIXES_BY_ANALYZER.get(report.analyzer or "") or (route and route.bids_suffix)
    if not suffix or suffix not in COLUMNS_BY_SUFFIX:
        return None
    cells = (_format_cell(report, name) for name in COLUMNS_BY_SUFFIX[suffix].values())
    return GroupRow(suffix, _build_entities(report), report.id, tuple(cells))


def write_group_tables(rows: Sequence[GroupRow], output_directory: Path) -> None:
    """Write group_<suffix>.tsv for each suffix in `rows`, and remove the other suffixes' tables."""
    name_counts = Counter((row.suffix, row.entities) for row in rows)
    lines = defaultdict(list)
    for suffix, entities, report_id, cells in rows:
        distinction = f"_desc-{report_id[:8]}" if name_counts[suffix, entities] > 1 else ""
        lines[suffix].append("\t".join([f"{entities}{distinction}_{suffix}", *cells]))
    for suffix, columns in COLUMNS_BY_SUFFIX.items():
        path = output_directory / _DIRECTORY / f"group_{suffix}.tsv"
        if lines[suffix]:
            create_directory(path.parent)
            header = "\t".join(["bids_name", *columns])
            path.write_text("\n".join([header, *sorted(lines[suffix]), ""]), "utf-8")
        else:
            path.unlink(missing_ok=True)


def _format_cell(report: Report, name: str) -> str:
    measurement = report.measurements.get(name)
    if measurement is None or measurement.value is None:
        return ""
    return f"{measurement.value / (100 if measurement.unit == '%' else 1):g}"


def _build_entities(report: Report) -> str:
    """Use the name of a BIDS file, or else the subject and visit, or else the report's id."""
    filename = "" if report.source.series_uids else PurePath(report.source.paths[0]).name
    if match := _BIDS_ENTITIES.match(filename):
        return match[0]
    subject = _format_label(report.subject or filename.partition(".")[0], "sub-")
    session = _format_label(report.visit or "", "ses-")
    return f"sub-{subject or report.id[:8]}" + (f"_ses-{session}" if session else "")


def _format_label(text: str, prefix: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", text.removeprefix(prefix))
