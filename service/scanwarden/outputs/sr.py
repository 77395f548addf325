"""A report as a DICOM TID 1500 measurement report."""

from pathlib import Path

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset, dcmread
from pydicom.sr.coding import Code

from scanwarden.imaging.stack import Stack
from scanwarden.outputs.concepts import (
    DISCLAIMER,
    SCHEME,
    build_code,
    get_measurement_code,
    select_exportable_findings,
)
from scanwarden.outputs.evidence import (
    build_evidence,
    build_sop_attributes,
    derive_uid,
    encode_dataset,
)
from scanwarden.outputs.formatting import describe_checks_not_run
from scanwarden.schemas.report import Report, Verdict

_MR_PROCEDURE = Code("25056-3", "LN", "MRI unspecified body region")
_DEVICE = sr.CodedConcept("121007", "DCM", "Device")
_COMMENT = Code("121106", "DCM", "Comment")
_FINDING = Code("121071", "DCM", "Finding")
_NOT_CHECKED = build_code("not_checked", "Not checked")
_IMAGE_QUALITY = Code("111101", "DCM", "Image Quality")
_UNUSABLE = Code("111235", "DCM", "Unusable - Quality renders image unusable")


def encode_sr(report: Report, stack: Stack, previous: Path | None = None) -> bytes:
    """Return `report` as a DICOM SR. `previous` is the published SR that it supersedes."""
    evidence = build_evidence(stack)
    document = sr.ComprehensiveSR(
        evidence=evidence,
        content=_build_content(report, evidence[0] if stack.slices else None),
        is_complete=True,
        previous_versions=[dcmread(previous)] if previous and previous.is_file() else None,
        coding_schemes=[CodingSchemeIdentificationItem(SCHEME, name="scanwarden")],
        **build_sop_attributes(report, "QC", 90_000),
    )
    # The same document represents the report before and after it becomes final.
    del document.PreliminaryFlag
    return encode_dataset(document)


def _build_content(report: Report, image: Dataset | None) -> sr.MeasurementReport:
    evaluations = [
        sr.QualitativeEvaluation(build_code("verdict", "Verdict"), build_code(report.verdict)),
        sr.QualitativeEvaluation(build_code("route", "Route"), build_code(report.route)),
    ]
    if report.analyzer:
        analyzer = build_code("analyzer", "Analyzer")
        evaluations.append(sr.QualitativeEvaluation(analyzer, build_code(report.analyzer)))
    if report.verdict is Verdict.FAIL:
        evaluations.append(sr.QualitativeEvaluation(_IMAGE_QUALITY, _UNUSABLE))
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(derive_uid("tracking", report.id), report.id),
        measurements=[
            _build_measurement(name, item.value, item.unit)
            for name, item in report.measurements.items()
            if item.value is not None
        ],
        qualitative_evaluations=evaluations,
        source_images=[sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID)]
        if image
        else None,
    )
    findings = select_exportable_findings(report)
    texts = [(_FINDING, f"{f.code} ({f.severity}): {f.message}") for f in findings]
    texts += [(_NOT_CHECKED, line) for line in describe_checks_not_run(report)]
    texts += [(_COMMENT, report.route_reason), (_COMMENT, DISCLAIMER)]
    group[0].ContentSequence.extend(
        sr.TextContentItem(name, text, sr.RelationshipTypeValues.CONTAINS) for name, text in texts
    )
    device = sr.DeviceObserverIdentifyingAttributes(uid=derive_uid("device"), name="scanwarden")
    return sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(_DEVICE, device)
        ),
        procedure_reported=_MR_PROCEDURE,
        imaging_measurements=[group],
        title=Code("126000", "DCM", "Imaging Measurement Report"),
    )


def _build_measurement(name: str, value: float, unit: str) -> sr.Measurement:
    unit_code = Code(unit, "UCUM", "no units" if unit == "1" else unit)
    return sr.Measurement(name=get_measurement_code(name), value=value, unit=unit_code)
