import re
import unicodedata

from hypothesis import example, given, settings
from hypothesis import strategies as st

from scanwarden.outputs.trial_pages.letters import build_letter_filenames
from scanwarden.outputs.trial_pages.writing import write_trial_pages
from scanwarden.schemas.report import Check, Finding
from scanwarden.schemas.trial import VisitFinding
from tests.support.trial_reports import (
    INCOMPLETE,
    LESION,
    MOTION,
    build_decision_row,
    build_report,
    write_decisions,
)


def read_sections(path):
    return dict(re.findall(r'<section id="(\w+)">(.*?)</section>', path.read_text(), re.DOTALL))


def test_a_letter_sorts_its_own_site_into_sections(tmp_path):
    not_run = Check(name="protocol.deviation", status="not_run", reason="no protocol applies")
    reports = [
        build_report("moved", MOTION, LESION),
        build_report("waiting", MOTION),
        build_report("gap", INCOMPLETE),
        build_report("tumour", LESION),
        build_report("fine", checks=[not_run]),
        build_report("foreign", INCOMPLETE, site="B"),
    ]
    missing = Finding(code="visit.missing", severity="review", message="Visit m6 has not arrived.")
    visit = VisitFinding(site="A", subject="absent", visit="m6", finding=missing)
    write_decisions(tmp_path / "decisions.csv", build_decision_row(reports[0], "rejected", "Pads!"))
    write_trial_pages(reports, [visit], tmp_path)
    sections = read_sections(tmp_path / "sites" / "A.html")
    subjects = {name: re.findall("<tr><td>(.*?)</td>", text) for name, text in sections.items()}
    assert subjects == {
        "repeat": ["moved"],
        "resend": ["gap"],
        "query": ["absent"],
        "review": ["tumour", "waiting"],
        "arrived": ["fine", "gap", "moved", "tumour", "waiting"],
        "unchecked": ["Protocol"],
    }
    assert all(text in sections["repeat"] for text in (MOTION.message, "Pads!"))
    letter = (tmp_path / "sites" / "A.html").read_text()
    assert not any(text in letter for text in ("foreign", "core-lab", LESION.message))


def test_a_letter_has_no_directory_that_an_error_message_quotes(tmp_path):
    message = "Cannot open 'my lab/in/s1.nii' or /tmp/extracted/1.dcm; 2 mm/s and 1/2 are kept."
    finding = Finding(code="input.unreadable", severity="fail", message=message)
    write_trial_pages([build_report("s1", finding, path="my lab/in/s1.nii")], [], tmp_path)
    expected = "Cannot open &#39;s1.nii&#39; or 1.dcm; 2 mm/s and 1/2 are kept."
    assert expected in read_sections(tmp_path / "sites" / "A.html")["resend"]


def test_a_letter_points_out_an_accepted_replacement(tmp_path):
    reports = [build_report("s1", INCOMPLETE), build_report("s1", path="resent/s1_T1w.nii")]
    write_trial_pages(reports, [], tmp_path)
    assert "accepted another scan" in read_sections(tmp_path / "sites" / "A.html")["resend"]


def test_only_a_scan_to_repeat_keeps_the_advice_to_repeat_it(tmp_path):
    finding = MOTION.model_copy(update={"message": "It is 0.9 mm. Repeat the scan. Use pads."})
    reports = [build_report(name, finding, path=f"/in/{name}.zip/t1.nii") for name in ("s1", "s2")]
    write_decisions(tmp_path / "decisions.csv", build_decision_row(reports[0], "rejected"))
    write_trial_pages(reports, [], tmp_path)
    sections = read_sections(tmp_path / "sites" / "A.html")
    assert all(text in sections["repeat"] for text in (finding.message, "In s1.zip"))
    assert "It is 0.9 mm. Use pads." in sections["review"]


def test_a_finding_that_the_scans_of_a_visit_share_is_stated_once(tmp_path):
    write_trial_pages([build_report("s1", MOTION, path=f"{n}.nii") for n in "ab"], [], tmp_path)
    section = read_sections(tmp_path / "sites" / "A.html")["review"]
    assert [section.count(text) for text in (MOTION.message, "a.nii", "b.nii")] == [1, 1, 1]


def test_only_the_letter_of_a_site_that_is_gone_is_removed(tmp_path):
    write_trial_pages([build_report("s1"), build_report("s2", site="B")], [], tmp_path)
    (tmp_path / "sites" / "notes.html").write_text("The coordinator's own file.")
    write_trial_pages([build_report("s1")], [], tmp_path)
    assert sorted(path.name for path in (tmp_path / "sites").iterdir()) == ["A.html", "notes.html"]


def test_a_plain_site_name_is_its_file_name():
    names = ["A", "site-01", "007", "St. Mary", "Zürich"]
    assert build_letter_filenames(names) == {name: f"{name}.html" for name in names}


@settings(max_examples=50, derandomize=True)
@given(st.sets(st.text(min_size=1)))
@example({"a", "A", "a/b", "a:b", "a-b", "..", "../index", "NUL", "con.x", "x" * 300, "𠀀" * 300})
def test_any_site_names_give_safe_and_distinct_file_names(sites):
    filenames = build_letter_filenames(sites).values()
    assert len({unicodedata.normalize("NFC", name).casefold() for name in filenames}) == len(sites)
    for name in filenames:
        assert not re.search(r'^\.|[/\\:*?"<>|\x00-\x1f]|^(con|nul)\.', name, re.IGNORECASE)
        assert len(name.encode()) <= 255
