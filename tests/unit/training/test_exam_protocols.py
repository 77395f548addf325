from scanwarden.analysis.context import ScanContext
from scanwarden.checks.exam_protocols import ExamFile
from scanwarden.checks.protocol_files import format_exam_toml, load_protocols
from scanwarden.checks.series import describe_series
from scanwarden.schemas.report import Route
from scanwarden.training.exam_protocols import learn_exam_protocols
from tests.support.dicom import discover_scans, save_datasets
from tests.support.exam_protocols import KNEE, SERIES_NAMES, build_exam

T2, T1, PD = SERIES_NAMES


def learn_exams(settings, directory, *exams):
    described = []
    for index, exam in enumerate(exams):
        save_datasets(exam, directory / str(index))
        contexts = (ScanContext(scan, settings) for scan in discover_scans(directory / str(index)))
        described.append([describe_series(context, Route.NONE) for context in contexts])
    return learn_exam_protocols("site", described, settings.analysis.exam_keywords)


def test_each_kind_of_exam_gets_its_own_series_and_values(settings, tmp_path):
    exams = (build_exam(("localizer", T2, T1)), build_exam(), build_exam((T2,), KNEE, EchoTime=38))
    brain, knee = tables = learn_exams(settings, tmp_path, *exams)
    series = {item.applies_to["SeriesDescription"].value: item for item in brain.series}
    assert {name: item.required for name, item in series.items()} == {T2: True, T1: True, PD: False}
    assert [s.parameters["te_ms"].value for s in (series[T2], *knee.series)] == [12, 38]
    (path := tmp_path / "site.toml").write_text(format_exam_toml(tables, "A comment."))
    assert list(load_protocols(path)) == ExamFile(exams=tables).list_protocols()


def test_a_study_description_that_differs_for_each_patient_is_no_condition(settings, tmp_path):
    exams = [build_exam((T2, T1), StudyDescription=f"Subject {number}") for number in range(3)]
    (table,) = learn_exams(settings, tmp_path, *exams)
    assert table.name == "site"
    assert set(table.series[0].applies_to) == {"SeriesDescription", "BodyPartExamined"}
