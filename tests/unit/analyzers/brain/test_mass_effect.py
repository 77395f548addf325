from dataclasses import replace

import numpy as np
import pytest

from scanwarden.analysis.mni_template import CENTER_MM, load_mni_template
from scanwarden.analyzers.brain.deviation import build_mni_volume
from scanwarden.analyzers.brain.mass_effect import attenuate_mass_effect, shrink_displacement
from scanwarden.analyzers.brain.peaks import find_peaks
from scanwarden.analyzers.brain.rena import compute_parcel_means
from scanwarden.schemas.report import Route

LESION_MNI, FLUID_MNI = (-28, -45, 32), (26, 12, 30)
FLUID, GREY_MATTER = 0.2, 0.6


@pytest.fixture
def reference(models):
    return models.by_analyzer["brain"].references[Route.BRAIN_T1]


def compute_maps(reference, *balls):
    """Return the plain and attenuated maps of the mean brain with `balls` (MNI, mm, intensity)."""
    norms = reference.norms
    voxels = norms.mean[norms.labels]
    for center, radius_mm, intensity in balls:
        distances = np.linalg.norm(load_mni_template().points + CENTER_MM - center, axis=1)
        voxels[distances < radius_mm] = intensity
    parcels = compute_parcel_means(voxels, norms.labels)
    plain = norms.compute_deviation(parcels, reference.parameters.scoring)
    return plain, attenuate_mass_effect(plain, parcels, reference)


def measure_peak_distance(deviation, mni):
    return np.linalg.norm(find_peaks(build_mni_volume(deviation))[0].mni - mni)


def test_only_fluid_and_normally_bright_tissue_shrink():
    parcels = np.array([FLUID, GREY_MATTER, 1.1, 1.65, np.nan])
    shrunk = shrink_displacement(parcels, np.array([1, 1, 0.6, 1.15, 1]))
    np.testing.assert_allclose(shrunk, [0.68, GREY_MATTER, 0.8, 1.65, np.nan], rtol=1e-6)


def test_the_peak_moves_from_displaced_fluid_to_the_lesion(reference):
    plain, attenuated = compute_maps(
        reference, (LESION_MNI, 14, GREY_MATTER), (FLUID_MNI, 11, FLUID)
    )
    assert measure_peak_distance(plain, FLUID_MNI) < 14
    assert measure_peak_distance(attenuated, LESION_MNI) < 14


def test_a_small_cavity_alone_keeps_its_height(reference):
    plain, attenuated = compute_maps(reference, (FLUID_MNI, 6, FLUID))
    assert plain.min() < -5
    np.testing.assert_array_equal(attenuated, plain)


def test_other_contrasts_are_not_attenuated(reference):
    parameters = reference.parameters.model_copy(update={"route": Route.BRAIN_FLAIR})
    maps = compute_maps(replace(reference, parameters=parameters), (FLUID_MNI, 14, FLUID))
    np.testing.assert_array_equal(*maps)
