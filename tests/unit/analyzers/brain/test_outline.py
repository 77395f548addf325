"""The search for a brain is skipped only for an outline that no head has."""

import numpy as np
import pytest

from scanwarden.analysis.context import ScanContext
from scanwarden.analyzers.brain import matching
from scanwarden.analyzers.brain.outline import find_rounded_ends
from scanwarden.imaging.volume import Volume
from tests.support.dicom import (
    MPRAGE,
    build_synthetic_head,
    discover_scans,
    save_datasets,
    slice_volume,
)


def build_limb():
    disc = np.hypot(*(np.mgrid[:64, :64] - 32)) < 24
    return Volume(voxels=500.0 * np.dstack([disc] * 40), affine=np.diag([2.0, 2, 3, 1]))


def test_the_sides_are_the_patients_in_any_axis_order():
    limb = build_limb()
    permuted = Volume(voxels=limb.voxels.T, affine=limb.affine[:, [2, 1, 0, 3]])
    assert find_rounded_ends(limb) == find_rounded_ends(permuted) == set("LRPA")


@pytest.mark.parametrize(
    ("build_volume", "body_part", "expected"),
    [
        (build_limb, "KNEE", []),
        (build_limb, "", [{"is_upright_only": True}]),
        (build_limb, "HEAD", [{}]),
        (build_synthetic_head, "KNEE", [{"is_upright_only": False}]),
    ],
)
def test_the_outline_overrules_the_body_part(
    build_volume, body_part, expected, tmp_path, settings, monkeypatch
):
    searches = []
    monkeypatch.setattr(matching, "align_template", lambda _, **options: searches.append(options))
    save_datasets(slice_volume(build_volume(), BodyPartExamined=body_part, **MPRAGE), tmp_path)
    context = ScanContext(discover_scans(tmp_path)[0], settings)
    matching.find_brain(context, matching.match_anatomical_scan(context))
    assert searches == expected
