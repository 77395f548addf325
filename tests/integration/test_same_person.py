"""Real heads through `screen`, as two sites would submit them."""

from concurrent.futures import ThreadPoolExecutor

import scanwarden
from benchmarks.trial import read_letter_findings
from scanwarden.batch import screening
from scanwarden.batch.report_cache import ReportCache
from scanwarden.checks.visits.features import AnalyzedScan
from scanwarden.checks.visits.same_person import check_same_person
from scanwarden.schemas.report import Finding

CODE = "visit.different_person"


def test_another_person_is_in_the_letter_and_a_real_rescan_is_not(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(screening, "create_worker_pool", lambda _: ThreadPoolExecutor(1))
    names = ("OAS1_0101", "OAS1_0111", "OAS1_0101_rescan")
    rows = (f"{corpus}/brain/oasis/{name}_T1w.nii.gz,s1,{i},A" for i, name in enumerate(names, 1))
    (tmp_path / "trial.csv").write_text("\n".join(["path,subject,visit,site", *rows]))
    reports = list(scanwarden.screen(tmp_path / "trial.csv", out=tmp_path))
    statuses = [check.status for report in reports for check in report.checks if check.name == CODE]
    assert statuses == ["not_run", "flagged", "passed"]
    letter = (tmp_path / "sites" / "A.html").read_text()
    assert list(read_letter_findings(letter)) == [("s1", "2", CODE)]

    first, other, _ = (ReportCache(tmp_path).load_scan(report.id) for report in reports)
    motion = Finding(code="quality.motion", severity="review", message="It moved.")
    moved = AnalyzedScan(other.report.model_copy(update={"findings": (motion,)}), other.features)
    for scan, earlier in ((moved, first), (first, moved)):
        assert "quality fault" in check_same_person(scan, [earlier]).not_run_reason
