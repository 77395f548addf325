"""Reads patients in the layout of the ACDC data set: a directory each, with Info.cfg."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from scanwarden.errors import InputError
from scanwarden.imaging.body import Body
from scanwarden.imaging.cine_grid import Cine
from scanwarden.imaging.nifti import NiftiScan, load_frame_pair
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.manifest import parse_label, parse_number
from scanwarden.inputs.unread import build_unreadable_stack
from scanwarden.inputs.workspace import Workspace
from scanwarden.schemas.report import Route
from scanwarden.schemas.trial_labels import TrialLabels, clean_label
from scanwarden.utils.text_files import open_text

INFO = "Info.cfg"
_MAX_INFO_BYTES = 1 << 16
_VOLUME_NAME = re.compile(r".*_(4d|frame\d+)(_gt)?\.nii(\.gz)?")
_ARCHIVE_SUFFIX = re.compile(r"\.(zip|tgz|tar(\.\w+)?)$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Patient:
    """A patient directory and the content of its Info.cfg."""

    directory: Path
    frames: tuple[int, int]  # ED and ES, counted from 1
    body: Body
    group: str | None

    def load(self, suffix: str = "") -> Cine:
        """Return ED and ES as a two-frame cine. With `suffix` "_gt", the pixels are labels."""
        return load_frame_pair(*self.find_frame_files(suffix))

    def find_frame_files(self, suffix: str = "") -> tuple[Path, Path]:
        """Return the files of ED and ES. Raises `InputError` if either is missing."""
        ed, es = (self._find_file(f"_frame{frame:02}{suffix}.nii") for frame in self.frames)
        return ed, es

    def _find_file(self, name_suffix: str) -> Path:
        for path in sorted(self.directory.glob(f"[!.]*{name_suffix}*")):
            if path.is_file():
                return path
        raise InputError(f"it has no file that ends in {name_suffix}.gz")


def read_patient(directory: Path) -> Patient:
    """Parse the Info.cfg in `directory`. Raise `InputError` if it is invalid."""
    try:
        if (directory / INFO).stat().st_size > _MAX_INFO_BYTES:
            raise InputError(f"its {INFO} is larger than the limit of {_MAX_INFO_BYTES >> 10} kB")
        with open_text(directory / INFO) as file:
            text = file.read()
    except (OSError, UnicodeError) as error:
        raise InputError(f"its {INFO} cannot be read as text ({type(error).__name__})") from None
    pairs = re.findall(r"^[ \t]*(\w+)[ \t]*[:=](.*)$", text, re.MULTILINE)
    info = {key.casefold(): value.strip() for key, value in pairs}
    ed, es, height, weight = (
        parse_number(info.get(key.casefold(), ""), f"{key} in its {INFO}")
        for key in ("ED", "ES", "Height", "Weight")
    )
    if not (ed and es and ed.is_integer() and es.is_integer()):
        raise InputError(f"its {INFO} does not give the frames ED and ES")
    return Patient(
        directory=directory,
        frames=(int(ed), int(es)),
        body=Body(height_cm=height, weight_kg=weight),
        group=parse_label(info.get("group", "")),
    )


def is_patient_file(path: Path) -> bool:
    """Return whether `path` is an Info.cfg, or a volume beside one that is named as ACDC's are."""
    is_volume = bool(_VOLUME_NAME.fullmatch(path.name))
    return path.name == INFO or (is_volume and os.path.lexists(path.parent / INFO))


def merge_patient_volumes(
    volumes: Iterable[NiftiScan],
    patient_directories: Collection[Path],
    workspace: Workspace,
    on_unused: Callable[[], object],
) -> Iterator[NiftiScan | Stack]:
    """Yield `volumes`, with one scan in place of those in each of `patient_directories`.

    `on_unused` is called for each mask, and for each frame that a cine makes redundant.
    """
    paths_by_directory = defaultdict(list)
    for volume in volumes:
        path = Path(volume.path)
        if path.parent in patient_directories and _VOLUME_NAME.fullmatch(path.name):
            paths_by_directory[path.parent].append(path)
        else:
            yield volume
    for directory, paths in paths_by_directory.items():
        scan: NiftiScan | Stack
        try:
            scan = _build_patient_scan(read_patient(directory), paths)
        except InputError as error:
            display_paths = [Path(workspace.get_display_path(path)) for path in paths]
            scan = build_unreadable_stack(display_paths, str(error))
        for _ in range(len(paths) - len(scan.paths)):
            on_unused()
        name = Path(os.path.abspath(workspace.get_display_path(directory))).name  # noqa: PTH100
        subject = clean_label(_ARCHIVE_SUFFIX.sub("", name))
        yield scan.model_copy(update={"labels": TrialLabels(subject=subject)})


def _build_patient_scan(patient: Patient, paths: Iterable[Path]) -> NiftiScan:
    cine = next((path for path in paths if "_4d.nii" in path.name), None)
    path, es_path = (cine, None) if cine else patient.find_frame_files()
    return NiftiScan(
        path=str(path),
        es_path=es_path and str(es_path),
        assumed_route=Route.CARDIAC_SAX,
        body=patient.body,
    )
