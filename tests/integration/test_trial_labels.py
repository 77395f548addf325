import pydicom

from scanwarden.checks.identifiers import find_identifying_keys
from tests.support.dicom import build_axial_series


def test_the_service_reports_the_clinical_trial_attributes_and_does_not_leak_them(
    start_service, open_api, capfd, caplog
):
    service = start_service()
    attributes = {
        "ClinicalTrialSubjectID": "SUBJECT-7",
        "ClinicalTrialTimePointID": "VISIT-2",
        "ClinicalTrialSiteID": "SITE-9",
    }
    service.receive(build_axial_series(range(3), PatientName="Doe^Jane", **attributes))
    service.run_until(service.is_settled)
    api = open_api(service)

    for resource in ("reports", "studies"):
        (item,) = api.get(f"/api/v1/{resource}").json()["items"]
        assert [item[name] for name in ("subject", "visit", "site")] == list(attributes.values())
    published = "".join([api.get("/metrics").text, *capfd.readouterr(), caplog.text])
    assert not any(label in published for label in attributes.values())


def test_the_anonymized_series_of_the_corpus_have_no_identifiers(corpus):
    directories = [*corpus.glob("dicom/*/"), *corpus.glob("clinical/*/*/")]
    flagged = set()
    for directory in directories:
        path = next(path for path in sorted(directory.rglob("*")) if path.is_file())
        dataset = pydicom.dcmread(path, stop_before_pixels=True, force=True)
        elements = (element for element in dataset if element.value and element.VR != "SQ")
        if find_identifying_keys({item.keyword: str(item.value) for item in elements}, None):
            flagged.add(directory.name)

    assert len(directories) > 70
    # These keep the standard's example names.
    assert {name.partition("-")[0] for name in flagged} == {"other_charset"}
