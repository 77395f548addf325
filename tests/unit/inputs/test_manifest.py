import pytest

from scanwarden.errors import InputError
from scanwarden.inputs.manifest import ManifestEntry, read_manifest


@pytest.fixture
def read_manifest_text(tmp_path):
    def read_manifest_text(text, encoding="utf-8"):
        (tmp_path / "scans").mkdir()
        (tmp_path / "scans" / "a, b.nii").touch()
        (tmp_path / "cohort.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "cohort.csv")

    return read_manifest_text


@pytest.mark.parametrize(
    "text",
    [
        'path,subject,site\n"scans/a, b.nii",S1,East\n',
        "\ufeffPath;Subject ID;SITE\r\n;;\r\nscans/a, b.nii;S1; East\x00\r\n\r\n",
        "path|subject|site\nscans/a, b.nii|\uff33\uff11|East.\u00a0",
        "Our cohort, 2026\n\nsite\tage\tsubject\tpath\nEast\t40\tS1\tscans\\a, b.nii",
    ],
)
def test_manifests_in_common_csv_dialects_are_read(read_manifest_text, text, tmp_path):
    assert read_manifest_text(text) == [
        ManifestEntry(path=tmp_path / "scans" / "a, b.nii", subject="S1", site="East")
    ]


@pytest.mark.parametrize(
    ("text", "encoding", "expected_message"),
    [
        ("file,site\nscans,east", "utf-8", "no column named 'path'"),
        ("path,site\n\ngone.nii,east", "utf-8", "line 3: there is no file or directory 'gone.nii'"),
        ("path,site\n,east", "utf-8", "line 2: it has no path"),
        ("path,site\nscans/a, b.nii,east", "utf-8", "line 2: more cells than columns"),
        ("path,site,Site\nscans,a,b", "utf-8", "more than one column named 'site'"),
        ("path,height_cm\nscans,1.75", "utf-8", "line 2: height_cm is 1.75; expected 40 to 240"),
        ("path,Weight\n\nscans,74000", "utf-8", "line 3: weight_kg is 74000"),
        ("path,Height,Weight\nscans,74,175", "utf-8", "line 2: height_cm 74 and weight_kg 175"),
        ("path,Weight (lb)\nscans,160", "utf-8", "must be height_cm or weight_kg"),
        ("path\n\x81", "latin-1", "CSV UTF-8"),
    ],
)
def test_a_bad_table_names_the_cause(read_manifest_text, text, encoding, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_manifest_text(text, encoding)


def test_height_and_weight_need_no_unit_in_their_headings(read_manifest_text):
    (entry,) = read_manifest_text("path,Height,Weight\nscans,175,74")
    assert (entry.height_cm, entry.weight_kg) == (175, 74)


def test_a_row_with_a_path_is_not_a_summary_row(read_manifest_text):
    entries = read_manifest_text("subject,path,weight\ns1,scans,70\nSD,gone.nii,80\nTotal,,150")
    assert [entry.subject for entry in entries] == ["s1", "SD"]
