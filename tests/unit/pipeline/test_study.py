from scanwarden.pipeline.study import build_study_report
from scanwarden.schemas.report import Measurement, Route, Status
from tests.support.dicom import analyze_paths, build_axial_series, save_datasets


def test_the_subject_score_counts_each_contrast_once_and_needs_all_three(tmp_path):
    errors = [
        ("brain-t1", 1),
        ("brain-t1", 3),
        ("brain-t2", 4),
        ("brain-t2", None),
        ("brain-flair", 6),
    ]
    save_datasets(build_axial_series([0]), tmp_path)
    (template_report,) = analyze_paths(tmp_path)
    reports = [
        template_report.model_copy(
            update={
                "id": str(n),
                "route": Route(route),
                "measurements": {"rena_mse": Measurement(value=error, reason="none")},
            }
        )
        for n, (route, error) in enumerate(errors)
    ]
    complete, partial = (
        build_study_report(subset, (), Status.FINAL) for subset in (reports, reports[:4])
    )
    assert complete.measurements["rena_mse"].value == 4
    assert "brain-flair" in partial.measurements["rena_mse"].reason
