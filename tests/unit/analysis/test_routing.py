import numpy as np
import pytest

from scanwarden.analysis.analyzer import Match
from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.routing import find_fixed_route, match_analyzer
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.volume import Volume
from scanwarden.pipeline.registry import ANALYZERS, CATALOG
from scanwarden.pipeline.run import propose_route
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.report import Route
from scanwarden.settings.analysis import RoutingRule
from tests.support.dicom import (
    MPRAGE,
    analyze_paths,
    build_axial_series,
    build_cine_slice,
    build_synthetic_head,
    discover_scans,
    get_finding_codes,
    save_datasets,
    slice_volume,
)


def build_timing_attributes(sequence, tr, te, ti=None, flip=90, **attributes):
    return {
        "ScanningSequence": sequence.split(),
        "RepetitionTime": tr,
        "EchoTime": te,
        "InversionTime": ti,
        "FlipAngle": flip,
        **attributes,
    }


def match_datasets(datasets, directory, rules=()):
    (stack,) = discover_scans(*save_datasets(datasets, directory))
    context = ScanContext(stack, load_settings(None, {"routing": {"rules": list(rules)}}))
    fixed = find_fixed_route(context, list(CATALOG.routes.values()))
    matches = [
        match_analyzer(analyzer, context, fixed) for analyzer in ANALYZERS if analyzer.routes
    ]
    return next((m for m in matches if isinstance(m, Match)), Match(Route.NONE, matches[-1].reason))


SEQUENCES = {
    "Siemens MPRAGE": ("brain-t1", MPRAGE),
    "GE BRAVO": ("brain-t1", build_timing_attributes("GR", 7.4, 3, 400, 11)),
    "GE research mode": ("brain-t1", build_timing_attributes("RM IR", 7, 2.8, 1060, 8)),
    "Philips TFE": (
        "brain-t1",
        build_timing_attributes("GR", 6.8, 3.1, None, 8, SequenceVariant="MP"),
    ),
    "SPGR": ("brain-t1", build_timing_attributes("GR", 24, 5, 0, 40)),
    "spin echo T1": ("brain-t1", build_timing_attributes("SE", 550, 12)),
    "T1 FLAIR": ("brain-t1", build_timing_attributes("SE IR", 2000, 9, 860)),
    "MPRAGE without TR and TE": ("brain-t1", build_timing_attributes("GR IR", None, None, 900, 9)),
    "T2 without TR": ("brain-t2", build_timing_attributes("SE", None, 100)),
    "FLAIR without TI": ("brain-flair", build_timing_attributes("IR", 11000, 125)),
    "stated contrast only": (
        "brain-t2",
        build_timing_attributes("SE", None, None, AcquisitionContrast="T2"),
    ),
    "no timing at all": (None, build_timing_attributes("SE", None, None)),
    "proton density": ("none", build_timing_attributes("SE", 3000, 12)),
    "STIR": ("none", build_timing_attributes("SE IR", 4000, 70, 180)),
    "SWI": ("none", build_timing_attributes("GR", 28, 20, None, 15)),
    "CISS": ("none", build_timing_attributes("GR", 5.5, 2.5, None, 50)),
    "time of flight": ("none", build_timing_attributes("GR", 22, 3.5, None, 18, AngioFlag="Y")),
    "3D scout": ("none", build_timing_attributes("GR", 3.15, 1.37, None, 8)),
    "MP2RAGE second readout": ("none", build_timing_attributes("GR IR", 5000, 3, 2500, 5)),
    "diffusion without EPI": (
        "none",
        build_timing_attributes("SE", 4000, 80, DiffusionBValue=1000),
    ),
    "MP2RAGE first readout": ("none", build_timing_attributes("GR IR", 5000, 3, 700, 4)),
    "reformat": ("none", MPRAGE | {"ImageType": ["DERIVED", "SECONDARY", "MPR"]}),
    "relabeled": ("brain-t1", MPRAGE | {"ImageType": ["DERIVED", "SECONDARY"]}),
    "localizer": ("none", MPRAGE | {"ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
    "coarse": ("none", MPRAGE | {"PixelSpacing": [4, 4]}),
}


def build_sphere(noise_fraction):
    radius = np.linalg.norm(np.indices((80, 80, 60)).T - [40, 40, 30], axis=-1).T
    noise = np.random.default_rng(0).normal(1, noise_fraction, radius.shape).clip(0)
    return Volume(voxels=800 * (radius < 35) * noise, affine=np.diag([2.0, 2, 2, 1]))


@pytest.mark.parametrize("name", SEQUENCES)
def test_the_route_depends_on_sequence_parameters_and_not_on_the_description(name, tmp_path):
    route, header = SEQUENCES[name]
    proposal = match_datasets(
        build_axial_series([0, 1, 2], SeriesDescription="T1 MPRAGE", **header), tmp_path
    )
    assert proposal.route == route


@pytest.mark.parametrize(
    ("orientation", "slice_count", "route"),
    [
        ([0.7071, 0.7071, 0, -0.35, 0.35, -0.8689], 8, "cardiac-sax"),
        ([0.7071, 0.7071, 0, -0.35, 0.35, -0.8689], 1, "none"),
        ([1, 0, 0, 0, -0.57, -0.8216], 8, "none"),  # a four-chamber stack
        ([1, 0, 0, 0, 1, 0], 8, "none"),
    ],
)
def test_only_a_stack_of_short_axis_slices_is_cardiac(orientation, slice_count, route, tmp_path):
    images = [
        item for n in range(slice_count) for item in build_cine_slice(n, orientation=orientation)
    ]
    assert match_datasets(images, tmp_path).route == route


def test_the_first_site_rule_that_matches_wins_and_is_named(tmp_path):
    rules = [
        RoutingRule(name="other", route="brain-t2", match={"ProtocolName": "*", "Modality": "CT"}),
        RoutingRule(name="pituitary", route="none", match={"ProtocolName": "*[hypophyse]*"}),
        RoutingRule(name="late", route="brain-t2", match={"Modality": "MR"}),
    ]
    proposal = match_datasets(
        build_axial_series([0, 1, 2], ProtocolName="T1 [Hypophyse]", **MPRAGE), tmp_path, rules
    )
    assert (proposal.route, "'pituitary'" in proposal.reason) == ("none", True)


@pytest.mark.parametrize(
    ("name", "assumed", "route"),
    [
        ("sub-1_T1w.nii.gz", "brain-t2", "brain-t1"),
        ("sub-1_flair.NII", None, "brain-flair"),
        ("scan.nii", "brain-t2", "brain-t2"),
        ("scan.nii", None, "none"),
        ("sub-1_T1w_brainmask.nii.gz", "brain-t1", "none"),
    ],
)
def test_a_nifti_is_routed_by_its_suffix_then_by_the_caller(name, assumed, route, settings):
    assert (
        propose_route(ScanContext(NiftiScan(path=name, assumed_route=assumed), settings)) == route
    )


@pytest.mark.parametrize(
    ("signals", "route"),
    [
        ((500, 800, 150), "brain-t1"),
        ((500, 350, 1000), "brain-t2"),
        ((700, 520, 80), "brain-flair"),
    ],
)
def test_pixels_choose_the_contrast_when_the_header_has_no_timing(signals, route, tmp_path):
    save_datasets(
        slice_volume(build_synthetic_head(*signals), **build_timing_attributes("SE", None, None)),
        tmp_path,
    )
    assert [report.route for report in analyze_paths(tmp_path)] == [route]


@pytest.mark.parametrize(
    ("noise_fraction", "body_part", "verdict", "findings"),
    [
        (0.01, "BRAIN", "pass", ["anatomy.mismatch"]),
        (0.4, "BRAIN", "review", ["anatomy.mismatch"]),
        (0.4, "KNEE", "pass", []),
    ],
)
def test_a_non_brain_needs_review_only_if_a_head_was_expected(
    noise_fraction, body_part, verdict, findings, tmp_path
):
    save_datasets(
        slice_volume(build_sphere(noise_fraction), BodyPartExamined=body_part, **MPRAGE), tmp_path
    )
    (report,) = analyze_paths(tmp_path)
    assert (report.route, report.verdict, get_finding_codes(report)) == ("none", verdict, findings)


def test_a_blank_head_fails(tmp_path):
    blank = Volume(voxels=np.zeros((60, 60, 60)), affine=np.diag([2.0, 2, 2, 1]))
    save_datasets(slice_volume(blank, BodyPartExamined="HEAD", **MPRAGE), tmp_path)
    assert [report.verdict for report in analyze_paths(tmp_path)] == ["fail"]
