import json

import pytest
from typer.testing import CliRunner

from scanwarden.analysis.context import ScanContext
from scanwarden.checks.compliance import drop_distant_protocols, find_protocol_deviations
from scanwarden.checks.dicompare.constraints import convert_constraints
from scanwarden.checks.dicompare.schema import FieldConstraint
from scanwarden.checks.protocol_files import load_protocols
from scanwarden.checks.series import describe_series
from scanwarden.cli.app import app
from scanwarden.errors import SettingsError
from scanwarden.pipeline.settings import load_settings
from scanwarden.schemas.report import Route
from tests.support.dicom import MPRAGE, build_axial_series, discover_scans, save_datasets


def build_acquisition(repetition_time, **extra):
    fields = [
        {"field": "RepetitionTime", "value": repetition_time, "tolerance": 10},
        {"field": "FlipAngle", "value": 12},
    ]
    return {"fields": fields, **extra}


@pytest.fixture
def schema_path(tmp_path):
    rule = {"name": "Coverage", "implementation": f"open({str(tmp_path / 'ran')!r}, 'w')"}
    echoes = [{"fields": [{"field": "EchoTime", "value": value}]} for value in (3, 6)]
    acquisitions = {
        "T1w (fast)": build_acquisition(1500),
        "T1w": build_acquisition(2305, series=echoes, rules=[rule]),
        "Pelvis": {"fields": [{"field": "SeriesDescription", "contains": "pelvis"}]},
    }
    (path := tmp_path / "study.json").write_text(json.dumps({"acquisitions": acquisitions}))
    return path


@pytest.mark.parametrize(
    ("constraint", "key", "allowed", "refused"),
    [
        ({"field": "EchoTime", "value": "3", "tolerance": 0.5}, "te_ms", 3.4, 3.6),
        ({"field": "EchoTime", "max": 3, "errorMax": 5}, "te_ms", 4, 6),
        ({"field": "EchoTime", "value": {"value": 3, "validationRule": {}}}, "te_ms", 3, 4),
        ({"name": "FlipAngle", "validationRule": {"min": 8}}, "flip_deg", 9, 7),
        ({"field": "Manufacturer", "contains_any": ["GE MEDICAL"]}, "vendor", "GE", "Philips"),
        ({"field": "AcquisitionMatrix", "value": [0, 9, 8, 0]}, "matrix", (9, 8), (8, 9)),
        ({"field": "ImageType", "contains": "M"}, "ImageType", "PRIMARY\\M", "PRIMARY\\P"),
        ({"field": "ScanOptions", "contains_all": ["FS", "IR"]}, "ScanOptions", "IR\\FS", "FS"),
        ({"field": "ScanOptions", "value": ["FS", "IR"]}, "ScanOptions", "FS\\IR", "IR"),
    ],
)
def test_each_form_of_constraint_becomes_a_rule(constraint, key, allowed, refused):
    rule = convert_constraints([FieldConstraint.model_validate(constraint)]).rules[key]
    assert (rule.allows_value(allowed), rule.allows_value(refused)) == (True, False)


@pytest.mark.parametrize(
    "constraint",
    [
        {"field": "MultibandFactor", "value": 8},
        {"field": "DiffusionBValue", "value": 1000},
        {"field": "ContrastBolusAgent", "value": ""},
        {"field": "EchoTime", "value": "short"},
        {"field": "AcquisitionMatrix", "value": [None, 1, 1, 0]},
    ],
)
def test_a_constraint_without_a_rule_is_listed(constraint):
    converted = convert_constraints([FieldConstraint.model_validate(constraint)])
    assert converted == ({}, [constraint["field"]])


def test_a_scan_is_checked_against_the_closest_acquisition(schema_path, tmp_path):
    (tmp_path / "unrelated.json").write_text("{")
    (stack,) = discover_scans(*save_datasets(build_axial_series([0], **MPRAGE), tmp_path / "scan"))
    series = describe_series(ScanContext(stack, load_settings()), Route.BRAIN_T1)

    (protocol,) = drop_distant_protocols(load_protocols(tmp_path), series)
    deviation, unchecked = find_protocol_deviations(protocol, series)

    assert deviation.message.startswith("Flip angle is 9 degrees; protocol study/T1w allows 12")
    assert "the Python rule 'Coverage'" in unchecked.message
    assert protocol.trial.required_series == ("brain-t1", "*pelvis*")
    assert not (tmp_path / "ran").exists()


def test_the_command_writes_the_same_protocol_and_lists_omissions(schema_path, tmp_path):
    output_path = tmp_path / "study.toml"
    arguments = ["protocol", "import", str(schema_path), "--out", str(output_path)]
    result = CliRunner().invoke(app, arguments)

    assert result.exit_code == 0
    assert "not imported: the presence of each of its 2 series; the Python rule" in result.stdout
    assert load_protocols(tmp_path) == load_protocols(output_path) == load_protocols(schema_path)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('{"acquisitions": ', "is not JSON"),
        ('{"acquisitions": {}}', "acquisitions: Dictionary should have at least 1"),
        ('{"acquisitions": {"a": {"fields": [{}]}}}', "acquisitions.a.fields.0.field: Field req"),
    ],
)
def test_an_invalid_schema_names_the_cause(tmp_path, text, expected_message):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(SettingsError, match=expected_message):
        load_protocols(tmp_path)
