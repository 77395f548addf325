"""Exam protocols through the API of an in-process service."""

import shutil

import pytest
from sqlalchemy import update

from scanwarden.analysis.site import Site
from scanwarden.checks.protocol_files import load_protocols
from scanwarden.pipeline.study import build_study_report
from scanwarden.runtime.baselines.fitter import fit_protocol_version
from scanwarden.runtime.baselines.site import build_baseline_model
from scanwarden.runtime.protocols.assignment import assign_exam
from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.schemas.report import Status
from scanwarden.storage.baseline_lookup import ensure_baseline
from scanwarden.storage.baselines import add_version
from scanwarden.storage.protocol_members import list_study_scans
from scanwarden.storage.tables import (
    BaselineRow,
    BaselineScanRow,
    BaselineVersionRow,
    ExamProtocolRow,
    ProtocolExamRow,
    ProtocolMemberRow,
)
from scanwarden.training.monitoring_baselines import save_scanner_baseline
from tests.support.dicom import PATIENT_ID, analyze_scan, discover_scans, save_datasets
from tests.support.exam_protocols import (
    KNEE,
    SERIES_NAMES,
    approve_exam,
    build_exam,
    find_study_key,
    list_findings,
    send_exams,
    summarize_findings,
)

T2, T1, PD = SERIES_NAMES
PROTOCOLS = "/api/v1/protocols"
TE_DEVIATION = (T2, "protocol.deviation", "te_ms", "review")


@pytest.fixture
def service(start_service):
    return start_service()


@pytest.fixture
def http(service, open_api):
    return open_api(service)


def get_rules(protocol, index=0):
    return protocol["series"][index]["protocol"]["parameters"]


def test_only_an_exam_of_its_kind_needs_its_series_and_values(service, http):
    derived = {"ADC": {"ImageType": ["DERIVED", "PRIMARY", "ADC"]}}
    protocol = approve_exam(
        service, http, build_exam(("AAHead_Scout", *SERIES_NAMES, "ADC"), changes=derived)
    )
    assert [series["name"] for series in protocol["series"]] == list(SERIES_NAMES)

    def check_exam(*arguments, **attributes):
        return list_findings(http, send_exams(service, build_exam(*arguments, **attributes)))

    assert check_exam((*SERIES_NAMES, "extra", "localizer")) == set()
    assert check_exam((T2, T1)) == {(None, "study.missing_series", PD, "review")}
    assert check_exam((T2, "dwi", "tof")) == set()
    knee = approve_exam(service, http, build_exam((T2,), KNEE, EchoTime=38))
    assert knee["id"] != protocol["id"]
    assert check_exam((T2,), KNEE, EchoTime=38) == set()
    assert check_exam((T2,), KNEE) == {TE_DEVIATION}
    assert check_exam(changes={T2: {"EchoTime": 38}}) == {TE_DEVIATION}


def test_a_shorter_kind_of_exam_shares_rules_but_not_required_series(service, http):
    routine = approve_exam(service, http, build_exam())
    short = approve_exam(service, http, build_exam((T2, T1)))
    assert (short["name"], len(short["series"])) == ("Brain routine 2", 2)
    assert list_findings(http, send_exams(service, build_exam((T2, T1)))) == set()
    series = short["series"][0]
    edit = {"revision": series["revision"], "parameters": {"te_ms": {"allowed": "38"}}}
    http.post(f"{PROTOCOLS}/{short['id']}/series/{series['id']}", json=edit).raise_for_status()
    path = f"{PROTOCOLS}/{routine['id']}"
    assert http.get(f"{path}/history").json()["items"][0]["changes"][0]["after"] == "38 ms"
    assert get_rules(http.post(f"{path}/undo", json={"version": 2}).json())["te_ms"]["value"] == 12
    undone = http.post(f"{PROTOCOLS}/{short['id']}/undo", json={"version": 1})
    assert undone.json()["is_approved"] is False


def test_the_export_gives_the_same_findings_in_screening(service, http, models, settings, tmp_path):
    protocol = approve_exam(service, http, build_exam((*SERIES_NAMES, "t2*")))
    path = tmp_path / "exported.toml"
    path.write_text(http.get(f"{PROTOCOLS}/{protocol['id']}/export").text)
    site = Site(protocols=load_protocols(path))
    # The second has the ProtocolName of a series of the protocol, as an SBRef series does.
    changes = {T2: {"EchoTime": 38}, "ref": {"ProtocolName": T1, "EchoTime": 5}}
    for exam, expected_count in (
        (build_exam((T2, T1, PD, "ref"), changes=changes), 2),
        (build_exam((T2,), KNEE, EchoTime=38), 0),
    ):
        save_datasets(exam, tmp_path / "exam")
        scans = discover_scans(tmp_path / "exam")
        reports = [analyze_scan(scan, models, settings, site=site).report for scan in scans]
        study = build_study_report(reports, site.protocols, Status.FINAL)
        screened = summarize_findings(item.model_dump(mode="json") for item in (*reports, study))
        assert screened == list_findings(http, send_exams(service, exam))
        assert len(screened) == expected_count
        shutil.rmtree(tmp_path / "exam")
    assert http.get(f"{PROTOCOLS}/{protocol['id']}/export?version=1").text == path.read_text()


def test_the_history_has_baseline_actions_and_no_repeated_request(service, http):
    key = find_study_key(service, send_exams(service, build_exam((T2,))))
    protocol, repeated = (http.post(f"{PROTOCOLS}/exams/{key}/approve").json() for _ in range(2))
    assert protocol == repeated
    path = f"{PROTOCOLS}/{protocol['id']}"
    http.post(f"/api/v1/baselines/{protocol['series'][0]['id']}/rollback").raise_for_status()
    latest = http.get(f"{path}/history").json()["items"][0]
    assert (latest["action"], latest["changes"][0]["after"]) == ("baseline", "learning")
    assert http.post(f"{path}/undo", json={"version": 2}).json()["series"] == protocol["series"]
    responses = [http.post(f"{path}/undo", json={"version": 1}) for _ in range(2)]
    assert [response.status_code for response in responses] == [200, 409]
    assert http.get(f"{path}/export").status_code == 409
    assert http.get(f"{PROTOCOLS}/none").status_code == 404


def test_a_baseline_without_a_kind_of_exam_keeps_checking_every_exam(service, http):
    approve_exam(service, http, build_exam((T2,)))
    with service.data.transaction() as session:  # as release 0.1.0 stored it
        session.execute(update(BaselineRow).values(exam=""))
        session.execute(update(ExamProtocolRow).values(scanner="another"))
    study_uid = send_exams(service, build_exam((T2,), KNEE, EchoTime=38))
    assert list_findings(http, study_uid) == {TE_DEVIATION}
    assert "1 series learned by an earlier release" in http.get("/protocols").text
    key = find_study_key(service, study_uid)
    assert http.get(f"{PROTOCOLS}/exams/{key}").json()["changes"][0]["after"] == "38 ± 0.76 ms"
    http.post(f"{PROTOCOLS}/exams/{key}/approve").raise_for_status()
    assert list_findings(http, send_exams(service, build_exam((T2,), KNEE, EchoTime=38))) == set()
    assert list_findings(http, send_exams(service, build_exam((T2,), EchoTime=38))) == {
        TE_DEVIATION
    }


def test_erasure_removes_the_study_description_of_an_unapproved_protocol(service, http):
    send_exams(service, build_exam((T2,), StudyDescription="Secret, head"))
    assert "Secret, head" in http.get(PROTOCOLS).text
    http.post("/api/v1/erasures", json={"patient_id": PATIENT_ID}).raise_for_status()
    assert (http.get(PROTOCOLS).json()["items"], service.select(ProtocolExamRow)) == ([], [])
    rows = [*service.select(ExamProtocolRow), *service.select(ProtocolMemberRow)]
    assert "secret" not in str([vars(row) for row in rows]).casefold()


def test_one_approval_covers_learned_series_and_proposed_charts(service, http):
    key = find_study_key(service, send_exams(service, build_exam()))
    with service.data.transaction() as session:  # as if the enrollment had enough exams
        for series, scan in list_study_scans(session, key):
            fit_protocol_version(session, service.data, add_version(session, series.id, [scan]))
            charts = ensure_baseline(
                session, BaselineKind.SCANNER, series.scanner, "none", series.protocol
            )
            session.add(
                BaselineScanRow(report_id=scan.report_id, baseline_id=charts.id, study_key=key)
            )
            version = add_version(session, charts.id, [scan])
            fitted = save_scanner_baseline(build_baseline_model(service.data, charts, version), [])
            version.state, version.model_version = VersionState.PROPOSED, fitted.version
        path = f"{PROTOCOLS}/{assign_exam(session, key).id}"

    def list_states():
        return [row.state for row in service.select(BaselineVersionRow)]

    assert "Control charts of 3 series" in http.get(path.removeprefix("/api/v1")).text
    assert http.post(f"{path}/approve", json={"revision": "older"}).status_code == 409
    assert http.post(f"{path}/approve").json()["has_proposal"] is False
    assert list_states() == ["active"] * 6
    assert http.post(f"{path}/undo", json={"version": 1}).json()["is_approved"] is False
    assert list_states() == ["proposed"] * 6
