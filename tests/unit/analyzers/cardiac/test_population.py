import numpy as np
import pytest

from scanwarden.analyzers.cardiac.measures import MeasuredHeart
from scanwarden.analyzers.cardiac.pattern import match_heart_definitions
from scanwarden.analyzers.cardiac.reference import CardiacReference
from scanwarden.analyzers.cardiac.training.population import (
    find_inlier_hearts,
    fit_heart_marginals,
    fit_pattern_classifier,
)

TYPICAL_VALUES = {
    "rv_edv_index": 80, "lv_esv_index": 27, "rv_edv": 150, "lv_esv": 50, "bsa": 1.9, "rv_ef": 55,
    "lv_ef": 60, "rv_lv_ratio": 0.67, "myo_lv_ratio": 0.75, "max_wall_thickness": 12,
    "rmd": 0.4, "tmd": 1, "rmd_es": 0.3, "tmd_es": 0.9, "lv_edv_index": 70, "lv_mass_index": 55,
}  # fmt: skip
NO_BSA = dict.fromkeys(("bsa", "rv_edv_index", "lv_esv_index", "lv_edv_index"), "unknown")
DISEASES = {
    "rv": {"rv_edv_index": 130, "rv_edv": 250, "rv_ef": 30, "rv_lv_ratio": 1.2},
    "hcm": {"max_wall_thickness": 22, "myo_lv_ratio": 1.4, "lv_mass_index": 120},
    "dcm": {"lv_esv_index": 125, "lv_esv": 240, "lv_ef": 18, "lv_edv_index": 150},
    "minf": {"lv_esv_index": 60, "lv_esv": 115, "lv_ef": 31},
    "nor": {},
}


def simulate_hearts(count, seed, **overrides):
    rng = np.random.default_rng(seed)
    return [
        {
            name: value * rng.lognormal(0, 0.1)
            for name, value in (TYPICAL_VALUES | overrides).items()
        }
        for _ in range(count)
    ]


def fit_test_reference(hearts):
    marginals = fit_heart_marginals(hearts, np.arange(len(hearts)) % 10)
    return CardiacReference(marginals=marginals, has_children=False)


@pytest.mark.parametrize("missing", [{}, NO_BSA, {"rmd": "too few frames"}])
def test_p_values_stay_calibrated_when_features_are_missing(missing):
    reference = fit_test_reference(simulate_hearts(200, 0))
    results = [reference.compare(heart | missing) for heart in simulate_hearts(500, 1)]
    assert np.mean([result.rarity.p < 0.1 for result in results]) == pytest.approx(0.1, abs=0.05)
    assert not {deviation.name for deviation in results[0].deviations} & missing.keys()
    assert len(results[0].deviations) == (7 if missing is NO_BSA else 9)


def test_an_outlier_names_its_feature_in_either_direction():
    reference = fit_test_reference(simulate_hearts(30, 0))
    for name, value in (("lv_ef", 20), ("max_wall_thickness", 25)):
        result = reference.compare(TYPICAL_VALUES | {name: value})
        largest = max(result.deviations, key=lambda deviation: abs(deviation.z))
        assert (result.rarity.is_outlier(0.005), largest.name, largest.value) == (True, name, value)
        assert largest.usual[0] < TYPICAL_VALUES[name] < largest.usual[1]


def test_a_cohort_with_few_heights_gives_a_reference_without_indexed_volumes():
    hearts = simulate_hearts(4, 0) + [heart | NO_BSA for heart in simulate_hearts(20, 1)]
    assert len(fit_test_reference(hearts).compare(TYPICAL_VALUES).deviations) == 7


def test_abnormal_hearts_in_an_unlabeled_cohort_are_excluded():
    hearts = (
        simulate_hearts(2, 1, **DISEASES["dcm"])
        + simulate_hearts(2, 2, **DISEASES["hcm"])
        + simulate_hearts(36, 0)
    )
    assert list(find_inlier_hearts(hearts)) == [False] * 4 + [True] * 36


def test_the_classifier_predicts_each_group_with_and_without_a_bsa():
    hearts = [
        heart for overrides in DISEASES.values() for heart in simulate_hearts(10, 0, **overrides)
    ]
    classifier = fit_pattern_classifier(hearts, np.repeat(list(DISEASES), 10))
    for missing in ({}, NO_BSA):
        predicted = [
            classifier.predict_group(TYPICAL_VALUES | overrides | missing)
            for overrides in DISEASES.values()
        ]
        assert predicted == list(DISEASES)


@pytest.mark.parametrize(
    ("overrides", "wall", "motion", "expected"),
    [
        ({}, 8, 7, []),
        (DISEASES["rv"] | NO_BSA, 8, 7, ["rv"]),
        (DISEASES["hcm"], 17, 7, ["hcm"]),
        (DISEASES["hcm"], 14, 7, []),
        (DISEASES["dcm"], 8, 3, ["dcm"]),
        (DISEASES["dcm"] | NO_BSA, 8, 3, []),
        (DISEASES["minf"], 8, 1, ["minf"]),
    ],
)
def test_acdc_definitions(overrides, wall, motion, expected):
    segments = np.ones((5, 6))
    heart = MeasuredHeart(
        acquisition={},
        values=TYPICAL_VALUES | overrides,
        thickness=wall * segments,
        inward_motion=motion * segments,
    )
    assert match_heart_definitions(heart) == expected
