"""Real files with bytes or values changed at random. Each must end in a report that names it."""

import os
from contextlib import suppress
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from pydicom import dcmread
from pydicom.dataelem import DataElement

from scanwarden.errors import InputError
from scanwarden.outputs.sr import encode_sr
from scanwarden.schemas.report import Report
from tests.support.dicom import analyze_scan, discover_scans

SERIES = (
    "ge_cine-sax_SCD0000101",
    "ge_localizer-3plane_1",
    "philips_t1-mprage-elition_1",
    "philips_phantom-t1tse-ai-enhanced_1",
    "siemens_t1-2dflash-hfs_1",
    "siemens_fmri-enhanced-interrupted_1",
)
INVALID_VALUES = (
    b"",
    b"0 ",
    b"-1",
    b"1e308 ",
    b"1e-308",
    b"nan ",
    b"\\\\",
    b"0\\0\\0 ",
    b"\xff" * 4,
    bytes(2),
)
# Acquisition, geometry, pixel description, and the functional groups.
_READ_GROUPS = (0x0008, 0x0018, 0x0020, 0x0028, 0x5200)
EXAMPLES = hypothesis_settings(max_examples=int(os.environ.get("MUTATIONS", 12)))


@pytest.fixture(scope="module", params=SERIES)
def files(request, corpus):
    """Three files of a series: too few for any analyzer to run."""
    return sorted((corpus / "dicom" / request.param).rglob("*.dcm"))[:3]


@pytest.fixture(scope="module")
def check_mutation(tmp_path_factory, models, settings):
    directory = tmp_path_factory.mktemp("mutated")

    def check_reports(content, other_paths):
        (directory / "changed.dcm").write_bytes(content)
        paths, reported_paths = [directory / "changed.dcm", *other_paths], set()
        for stack in discover_scans(*paths):
            report = analyze_scan(stack, models, settings).report
            reported_paths.update(Report.model_validate_json(report.model_dump_json()).source.paths)
            with suppress(InputError):  # the expected error for a source that cannot have an SR
                encode_sr(report, stack, None)
        assert reported_paths == set(map(str, paths))

    return check_reports


@EXAMPLES
@given(rng=st.randoms(use_true_random=True))
def test_changed_bytes(files, check_mutation, rng):
    content = bytearray(files[0].read_bytes())
    header_end = content.rfind(b"\xe0\x7f\x10\x00") + 12
    for _ in range(rng.choice((1, 3, 30))):
        start = rng.randrange(132, header_end)
        content[start : start + rng.choice((1, 1, 1, 0, 4))] = rng.randbytes(1)
    check_mutation(content, files[1:])


def iterate_elements(dataset):
    for tag in (tag for tag in dataset.keys() if tag.group in _READ_GROUPS):  # noqa: SIM118
        if dataset[tag].VR == "SQ":
            for item in dataset[tag].value[:1]:
                yield from iterate_elements(item)
        elif dataset[tag].keyword != "SpecificCharacterSet":
            yield dataset, tag


@EXAMPLES
@given(rng=st.randoms(use_true_random=True))
def test_changed_values(files, check_mutation, rng):
    dataset, content = dcmread(files[0]), BytesIO()
    for item, tag in rng.sample(list(iterate_elements(dataset)), rng.choice((2, 10, 30))):
        # As an unknown type, since pydicom would refuse to write most of them.
        item[tag] = DataElement(tag, "OB", rng.choice(INVALID_VALUES))
        item[tag].VR = "UN"
    dataset.save_as(content)
    check_mutation(content.getvalue(), files[1:])
