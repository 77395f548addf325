import os

import pytest

from scanwarden.errors import InputError
from scanwarden.outputs.trial_pages.decisions import SAVED_FILENAME, merge_decisions
from scanwarden.outputs.trial_pages.writing import write_trial_pages
from tests.support.trial_reports import (
    INCOMPLETE,
    MOTION,
    build_decision_row,
    build_report,
    write_decisions,
)

FIRST, SECOND = build_report("s1", MOTION), build_report("s2")


def get_statuses(directory, *reports, pixel_digests=None):
    outcomes = write_trial_pages(reports, [], directory, pixel_digests or {})
    return [outcomes[report.id].status for report in reports]


def test_only_a_measured_scan_without_a_fault_is_accepted_by_default(tmp_path):
    crash = INCOMPLETE.model_copy(update={"code": "analysis.failed"})
    deviation = INCOMPLETE.model_copy(update={"code": "protocol.deviation"})
    reports = [
        *(FIRST, SECOND, build_report("s3", INCOMPLETE), build_report("s4", deviation, INCOMPLETE)),
        *(build_report("s5", crash, verdict="error"), build_report("s6", verdict="skipped")),
    ]
    expected = ["review", "accepted", "resend", "repeat", "review", "unchecked"]
    assert get_statuses(tmp_path, *reports) == expected


def test_decisions_survive_an_overwritten_export_and_a_run_without_their_scan(tmp_path):
    export = write_decisions(tmp_path / "decisions.csv", build_decision_row(FIRST, "accepted"))
    assert get_statuses(tmp_path, FIRST) == ["accepted"]
    write_decisions(export, build_decision_row(SECOND, "rejected"))
    assert get_statuses(tmp_path, SECOND) == ["repeat"]
    export.unlink()
    assert get_statuses(tmp_path, FIRST, SECOND) == ["accepted", "repeat"]


def test_the_latest_decision_wins_whatever_the_order_of_the_files(tmp_path):
    write_decisions(tmp_path / "decisions.csv", build_decision_row(FIRST, "undecided", minute=9))
    write_decisions(tmp_path / "decisions (1).csv", build_decision_row(FIRST, "accepted"))
    assert get_statuses(tmp_path, FIRST) == ["review"]


def test_an_edited_copy_of_an_export_overrides_it(tmp_path):
    export = write_decisions(tmp_path / "decisions.csv", build_decision_row(FIRST, "accepted"))
    os.utime(export, (0, 0))
    assert get_statuses(tmp_path, FIRST) == ["accepted"]
    edited_row = build_decision_row(FIRST, " Reject", "'-trop flou; à refaire")
    write_decisions(tmp_path / "anna.csv", edited_row, encoding="cp1252", delimiter=";")
    cells = write_trial_pages([FIRST], [], tmp_path)[FIRST.id].build_summary_cells()
    assert (cells["decision"], cells["decision_comment"]) == ("rejected", "-trop flou; à refaire")


@pytest.mark.parametrize(
    "changed",
    [build_report("s1", MOTION, values={"snr": 9}), build_report("s1", INCOMPLETE, MOTION)],
    ids=["images", "findings"],
)
def test_a_decision_is_not_applied_to_a_changed_scan(tmp_path, changed):
    write_decisions(tmp_path / "decisions.csv", build_decision_row(FIRST, "accepted"))
    outcome = write_trial_pages([changed], [], tmp_path)[changed.id]
    assert outcome.status != "accepted"
    assert (outcome.decision, outcome.outdated.decision) == (None, "accepted")


def test_the_pixel_digest_replaces_the_measurements(tmp_path):
    row = build_decision_row(SECOND, "rejected", pixel_digest="1")
    write_decisions(tmp_path / "decisions.csv", row)
    remeasured = build_report("s2", values={"snr": 21})
    assert get_statuses(tmp_path, remeasured, pixel_digests={SECOND.id: "1"}) == ["repeat"]
    assert get_statuses(tmp_path, SECOND, pixel_digests={SECOND.id: "2"}) == ["review"]


def test_a_decision_follows_a_moved_scan_but_not_a_copy(tmp_path):
    write_decisions(tmp_path / "decisions.csv", build_decision_row(FIRST, "accepted"))
    moved, copy = (build_report("s1", MOTION, path=f"{name}/s1_T1w.nii") for name in "ab")
    assert get_statuses(tmp_path, moved) == ["accepted"]
    assert get_statuses(tmp_path, FIRST, copy) == ["accepted", "review"]
    assert get_statuses(tmp_path, moved, copy) == ["review", "review"]


@pytest.mark.parametrize(
    ("cells", "expected_message"),
    [
        ({"decision": "maybe"}, "line 2: decision must be"),
        ({"decided_at": "01/02/2027"}, "line 2: decided_at must be"),
        ({"fingerprint": ""}, "line 2: id and fingerprint"),
    ],
)
def test_an_invalid_row_is_an_error_that_names_its_line(tmp_path, cells, expected_message):
    write_decisions(tmp_path / "decisions.csv", build_decision_row(FIRST, "accepted") | cells)
    with pytest.raises(InputError, match=expected_message):
        merge_decisions(tmp_path)


@pytest.mark.parametrize("filename", [SAVED_FILENAME, "decisions.xlsx", "decisions.csv"])
def test_an_unreadable_file_is_an_error_and_is_kept(tmp_path, filename):
    (tmp_path / filename).write_text("[{")
    with pytest.raises(InputError, match=filename):
        merge_decisions(tmp_path)
    assert (tmp_path / filename).read_text() == "[{"
