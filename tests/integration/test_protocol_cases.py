"""Protocol rules on mosaics, whose parameters may change within the series."""

import pytest

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.site import Site
from scanwarden.checks.protocol import check_protocols
from scanwarden.checks.protocol_files import load_protocols
from scanwarden.checks.series import describe_series
from scanwarden.schemas.report import Route
from scanwarden.training.protocols import create_literal_rule, learn_protocol
from tests.support.dicom import discover_scans

COIL_CASE = "protocol_coil_changed_in_series"


@pytest.fixture(scope="module")
def describe_directory(settings):
    def describe(directory):
        (stack,) = discover_scans(*directory.glob("*.dcm"))
        return describe_series(ScanContext(stack, settings), Route.NONE)

    return describe


def list_messages(series, protocols):
    result = check_protocols(series, Site(protocols=protocols))
    assert result.acquisition.checked_against
    return [finding.message for finding in result.findings]


def test_a_mosaic_has_the_matrix_and_count_of_its_tiles(build_case, describe_directory):
    directory = build_case("protocol_mosaic_slice_count")
    assert list_messages(describe_directory(directory), load_protocols(directory)) == []


def test_a_coil_change_deviates_and_is_left_out_of_baselines(build_case, describe_directory):
    series = describe_directory(directory := build_case(COIL_CASE))
    assert list_messages(series, load_protocols(directory)) == [
        f"Coil is 'T:HEP' in 30 of 40 images; protocol {COIL_CASE} allows '*HEA;HEP'."
    ]
    assert series.parameters.keys() - series.observation.parameters.keys() == {"coil"}


def test_a_protocol_learned_by_release_0_1_0_has_no_new_deviation(
    build_case, describe_directory, tmp_path
):
    (tmp_path / "p.toml").write_text(
        "# Learned from 1 exam(s). See docs/how-to/write-protocols.md.\n"
        'applies_to = { protocol_name = "*" }\n'
        'parameters = { coil = "T:HEA;HEP", image_size = [384, 384] }\n'
    )
    assert list_messages(describe_directory(build_case(COIL_CASE)), load_protocols(tmp_path)) == []


def test_a_learned_protocol_detects_reversed_polarity(build_case, describe_directory):
    directory = build_case("protocol_phase_polarity")
    reference, reverse = (describe_directory(directory / x) for x in ("reference", "reversed"))
    applies_to = {"protocol_name": create_literal_rule([directory.name])}
    protocol = learn_protocol("p", applies_to, [[reference.observation.parameters]])
    assert protocol.parameters["slices"].value == 35
    assert list_messages(reference, [protocol]) == []
    assert list_messages(reverse, [protocol]) == [
        "Phase-encoding polarity is 'PA'; protocol p allows 'AP'."
    ]
