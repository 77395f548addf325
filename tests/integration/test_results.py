"""The SEG, the Key Object note and the PDF, from sources of every kind."""

import re
from io import BytesIO
from pathlib import Path

import highdicom
import nibabel
import numpy as np
import pytest
from pydicom import dcmread
from pypdf import PdfReader

from scanwarden.imaging.conversion import align_phases
from scanwarden.imaging.instance import Patient
from scanwarden.outputs.evidence import build_sop_attributes
from scanwarden.outputs.kos import encode_kos
from scanwarden.outputs.pdf import encapsulate_pdf, encode_pdf
from scanwarden.outputs.seg import encode_seg
from scanwarden.outputs.typesetting import build_markup, register_font
from scanwarden.schemas.report import Finding
from scanwarden.workers.report_files import write_report_files
from tests.support.dicom import (
    analyze_paths,
    analyze_scan,
    build_axial_series,
    build_enhanced_object,
    discover_scans,
    save_datasets,
)
from tests.support.validation import list_iod_errors

MOTION_FINDING = Finding(
    code="quality.motion", severity="review", message="<b>Moved</b> & blurred. " * 9
)


@pytest.mark.parametrize("is_enhanced", [False, True])
def test_a_seg_matches_the_frames_that_it_references(
    is_enhanced, corpus, models, settings, tmp_path
):
    directory = corpus / "dicom" / "ge_cine-sax_SCD0000301"
    if is_enhanced:
        save_datasets(
            [build_enhanced_object([dcmread(path) for path in sorted(directory.iterdir())])],
            directory := tmp_path / "in",
        )
    (stack,) = discover_scans(directory)
    report = write_report_files(analyze_scan(stack, models, settings), stack, tmp_path)
    file = Path(report.files["segmentation"])
    frame = int(report.measurements["es_frame"].value) - 1
    seg = highdicom.seg.segread(BytesIO(encode_seg(report, stack, file, "ES")))
    labels, uids = (
        np.asarray(nibabel.load(file).dataobj)[..., frame].T,
        {m.path: m.uid for m in stack.members},
    )
    slice_indices = {
        (uids[image.path], image.index + 1): slice_index
        for slice_index, image in enumerate(align_phases(stack.slices)[frame])
    }
    for group, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        source = group.DerivationImageSequence[0].SourceImageSequence[0]
        slice_index = slice_indices[
            source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber", 1)
        ]
        assert group.PlanePositionSequence[0].ImagePositionPatient == pytest.approx(
            stack.slices[slice_index].position
        )
        segment_number = group.SegmentIdentificationSequence[0].ReferencedSegmentNumber
        assert np.array_equal(pixels, labels[slice_index] == segment_number)
    assert seg.pixel_array.sum() == np.count_nonzero(labels)


@pytest.mark.parametrize(
    "name",
    [
        "other_charset-korean_1",
        "uih_dwi-grid_1",
        "siemens_derived-mpr-enhanced_1",
        "philips_rawdata_1",
    ],
)
def test_a_note_and_a_pdf_are_valid_whatever_the_source(name, corpus, dciodvfy, tmp_path):
    (stack, *_), (report, *_) = (
        read(corpus / "dicom" / name) for read in (discover_scans, analyze_paths)
    )
    report = report.model_copy(update={"findings": (MOTION_FINDING,)})
    pdf = encode_pdf(report, Patient(name="홍길동"), None)
    for content in (
        encode_kos(report, stack),
        encapsulate_pdf(pdf, build_sop_attributes(report, "PDF", 91_000), stack),
    ):
        (tmp_path / "result.dcm").write_bytes(content)
        assert list_iod_errors(dciodvfy, tmp_path / "result.dcm") == []
        assert dcmread(tmp_path / "result.dcm").StudyInstanceUID == stack.study_uid


def test_a_pdf_has_one_page_and_keeps_text_as_text(tmp_path):
    save_datasets(build_axial_series([0]), tmp_path)
    report = analyze_paths(tmp_path)[0].model_copy(update={"findings": (MOTION_FINDING,) * 40})
    (page,) = PdfReader(BytesIO(encode_pdf(report, Patient(name="Иванов <i>"), None))).pages
    assert all(text in page.extract_text() for text in ("Иванов <i>", "<b>Moved</b> &", "30 more"))


@pytest.mark.parametrize(
    ("name", "expected_glyphs"),
    [
        ("王小东", "王小东"),
        ("山田 太郎=やまだ タロウ", "山田 太郎=やまだ タロウ"),
        ("Hong=洪吉洞=홍길동", "Hong=洪吉洞=홍길동"),
        ("שרון דבורה", "הרובד ןורש"),
        # From left to right, each letter in the form that joins its neighbours.
        ("Ali محمد علي", "Ali \ufef2\ufee0\ufecb \ufeaa\ufee4\ufea4\ufee3"),
    ],
)
def test_a_pdf_has_a_glyph_for_each_letter_of_a_name(name, expected_glyphs, tmp_path):
    save_datasets(build_axial_series([0]), tmp_path)
    pdf = encode_pdf(analyze_paths(tmp_path)[0], Patient(name=name), None)
    # A glyph is embedded, and mapped back to its character, only if the font has it.
    fonts = PdfReader(BytesIO(pdf)).pages[0]["/Resources"]["/Font"].values()
    unicode_maps = b"".join(font["/ToUnicode"].get_data() for font in fonts if "/ToUnicode" in font)
    assert [
        letter for letter in expected_glyphs if f"<{ord(letter):04X}>".encode() not in unicode_maps
    ] == []
    assert re.sub("<.*?>", "", build_markup(name, register_font(is_bold=True))) == expected_glyphs
