import pytest

from scanwarden.analysis.site import Site
from scanwarden.checks.protocol_files import load_protocols
from scanwarden.errors import SettingsError
from scanwarden.pipeline.study import build_study_report
from scanwarden.schemas.report import Status
from tests.support.dicom import analyze_scan, build_axial_series, discover_scans, save_datasets

APPLIES_TO = '[applies_to]\nprotocol_name = "dwi*"\n'
SCAN_ATTRIBUTES = {
    "ProtocolName": "DWI 1",
    "Manufacturer": "SIEMENS",
    "EchoTime": 80,
    "SliceThickness": 5,
}


@pytest.fixture
def check_with_protocol(tmp_path, models, settings):
    def analyze(text, **attributes):
        (tmp_path / "p.toml").write_text(text)
        directory = tmp_path / str(len(list(tmp_path.iterdir())))
        save_datasets(build_axial_series([0, 5], **SCAN_ATTRIBUTES | attributes), directory)
        site = Site(protocols=load_protocols(tmp_path))
        return analyze_scan(discover_scans(directory)[0], models, settings, site=site).report

    return analyze


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("te_ms = 80.01", None),
        ("te_ms = 81", "Echo time is 80 ms; protocol p allows 81 ms."),
        ("te_ms = { value = 80.3, tolerance = 0.3 }", None),
        ("te_ms = { value = 82, tolerance = 1 }", "allows 82 +/- 1 ms."),
        ("te_ms = [70, 80]", None),
        ("te_ms = { one_of = [70, 90] }", "allows 70 or 90 ms."),
        ("te_ms = { min = 60, max = 80 }", None),
        ("te_ms = { min = 2.8, max = 3.2 }", "allows 2.8 to 3.2 ms."),
        ("te_ms = { min = 90 }", "allows at least 90 ms."),
        ("voxel_mm = { max = [1, 1, 5] }", None),
        ("voxel_mm = { max = 4 }", "is 1 x 1 x 5 mm; protocol p allows at most 4 mm."),
        ('vendor = "Siemens Healthineers"', None),
        ('vendor = ["GE", "phil*"]', "Vendor is 'Siemens'; protocol p allows 'GE' or 'phil*'."),
        ('orientation = "Axial"', None),
        ("SliceThickness = 4", "SliceThickness is 5; protocol p allows 4."),
        ("PixelSpacing = [1, 1]", None),
        ("ImageType = 'original\\*'", None),
        ("""Modality = "__import__('os').abort()" """, "Modality is 'MR'"),
        ("te_ms = 1\n[[variants]]\nwhen = {vendor = 'siemens'}\nparameters = {te_ms = 80}", None),
        ("te_ms = 80\n[[variants]]\nwhen = {model = '*'}\nparameters = {te_ms = 1}", None),
    ],
)
def test_each_form_of_rule_passes_or_gives_its_message(rule, message, check_with_protocol):
    report = check_with_protocol(f"{APPLIES_TO}[parameters]\n{rule}")
    assert report.verdict == ("review" if message else "pass")
    assert message in report.headline if message else not report.findings


def test_severity_overrides_absent_values_and_non_matching_series(check_with_protocol):
    text = f'severity = "fail"\n{APPLIES_TO}[parameters]\nti_ms = 900\nte_ms = 1\n'
    report = check_with_protocol(f"{text}slices = {{ value = 9, severity = 'info' }}")
    assert [(f.code, f.severity, f.parameter) for f in report.findings] == [
        ("protocol.deviation", "fail", "te_ms"),
        ("protocol.deviation", "info", "slices"),
        ("protocol.unchecked", "info", None),
    ]
    assert check_with_protocol(text, ProtocolName="t2").verdict == "skipped"
    assert check_with_protocol(text, ProtocolName="exam", SeriesDescription="dwi").verdict == "fail"
    assert check_with_protocol(text, ImageType=["DERIVED", "PRIMARY"]).verdict == "skipped"


def test_a_missing_series_is_an_info_finding_until_the_study_is_final(
    check_with_protocol, tmp_path
):
    text = f'required_series = ["P", "*flair*"]\n{APPLIES_TO}'
    dwi, flair = check_with_protocol(text), check_with_protocol(text, ProtocolName="Ax FLAIR")
    reformat = check_with_protocol(text, ProtocolName="Ax FLAIR", ImageType=["DERIVED", "PRIMARY"])
    protocols = load_protocols(tmp_path)
    provisional, final = (
        build_study_report([dwi, reformat], protocols, status) for status in Status
    )
    assert (provisional.verdict, [f.severity for f in provisional.findings]) == (
        "skipped",
        ["info"],
    )
    assert (final.verdict, [(f.code, f.parameter) for f in final.findings]) == (
        "review",
        [("study.missing_series", "*flair*")],
    )
    for reports in ([dwi, flair], [flair]):
        assert build_study_report(reports, protocols, Status.FINAL).findings == ()


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (f"{APPLIES_TO}[parameters]\nte = 3", "te: unknown key. Expected a DICOM keyword"),
        (
            f"{APPLIES_TO}[parameters]\nte_ms = {{ value = 3, tolerence = 1 }}",
            "te_ms: tolerence: unknown",
        ),
        (f"{APPLIES_TO}[parameters]\nte_ms = '3 ms'", "te_ms: expected numbers"),
        (f"{APPLIES_TO}[parameters]\nte_ms = true", "te_ms: expected numbers"),
        (f"{APPLIES_TO}[parameters]\nte_ms = nan", "te_ms: expected numbers"),
        (f"{APPLIES_TO}[parameters]\nte_ms = []", "te_ms: expected either"),
        (f"{APPLIES_TO}[parameters]\nte_ms = {{ min = 3, max = 2 }}", "te_ms: min is above max"),
        (f"{APPLIES_TO}[parameters]\nte_ms = {{ value = 3, max = 4 }}", "te_ms: expected either"),
        (f"{APPLIES_TO}[parameters]\nte_ms = {{ value = 3, severity = 'bad' }}", "te_ms: severity"),
        (f"{APPLIES_TO}[parameters]\nvoxel_mm = [1, 1]", "voxel_mm: expected 3"),
        (f"{APPLIES_TO}[parameters]\ncoil = {{ min = 1 }}", "coil: it is text"),
        (f"{APPLIES_TO}[parameters]\nsoftware = 5.7", "software: expected text"),
        (
            f"{APPLIES_TO}[parameters]\norientation = 'sagital'",
            "orientation: expected one of sagittal",
        ),
        (f"{APPLIES_TO}[parameters]\nPixelData = 1", "PixelData: a sequence or a block"),
        (
            f"{APPLIES_TO}[[variants]]\nwhen = {{ vendr = 'GE' }}\nparameters = {{}}",
            "variants.0.when: vendr",
        ),
        (f"{APPLIES_TO}[parameter]\nte_ms = 3", "parameter: unknown key"),
        ("[parameters]\nte_ms = 3", "applies_to: Field required"),
        (f"{APPLIES_TO}te_ms = 3,1", "not TOML"),
        ("a = " + "[" * 5000, "not TOML"),
        ("#" * 2_000_000, "past the limit"),
    ],
    ids=lambda value: value[-40:],
)
def test_an_invalid_protocol_names_the_file_and_the_key(text, expected_message, tmp_path):
    (tmp_path / "wrong.TOML").write_text(text)
    with pytest.raises(SettingsError) as raised:
        load_protocols(tmp_path)
    assert "wrong.TOML" in str(raised.value)
    assert expected_message in str(raised.value)


def test_a_directory_without_protocols_or_with_one_name_twice_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="Cannot read"):
        load_protocols(tmp_path / "absent")
    (tmp_path / "._a.toml").write_bytes(b"\xff")
    with pytest.raises(SettingsError, match="holds no protocol"):
        load_protocols(tmp_path)
    (tmp_path / "a.toml").write_text(APPLIES_TO)
    (tmp_path / "b.toml").write_text(f'name = "A"\n{APPLIES_TO}')
    with pytest.raises(SettingsError, match=r"b\.toml: name: .*a\.toml"):
        load_protocols(tmp_path)
