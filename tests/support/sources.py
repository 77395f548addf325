"""Find the sources that a manifest lists, in this process."""

from concurrent.futures import ThreadPoolExecutor

import nibabel
import numpy as np

from scanwarden.inputs.manifest import read_manifest
from scanwarden.inputs.sources import deduplicate_sources, find_entry_scans


def save_volume(path, shape=(4, 4, 4), **header_fields):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = nibabel.Nifti1Image(np.ones(shape, np.int16), np.eye(4))
    for name, value in header_fields.items():
        image.header[name] = value
    nibabel.save(image, path)
    return path


def discover_sources(directory, manifest_text="path\n."):
    """Return the sources of a manifest with `manifest_text` in `directory`."""
    (manifest := directory / "manifest.csv").write_text(manifest_text)
    with ThreadPoolExecutor(1) as executor:
        entries = read_manifest(manifest)
        found = (source for entry in entries for source in find_entry_scans(entry, None, executor))
        return list(deduplicate_sources(found))
