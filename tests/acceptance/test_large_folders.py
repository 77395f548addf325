"""`screen` and `fit` take up where they were interrupted."""

import json
import os
import signal
import subprocess
from functools import partial
from pathlib import Path

from tests.support.dicom import build_axial_series, save_datasets
from tests.support.processes import SCANWARDEN
from tests.support.service import run_cli, wait_until


def interrupt_command(arguments, when, stop):
    # What a shell starts in the background ignores Ctrl-C, and passes that on.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = subprocess.Popen([SCANWARDEN, *arguments], stdout=subprocess.DEVNULL, preexec_fn=heed)
    wait_until(when, 120)
    process.send_signal(stop)
    assert process.wait(30) != 0


def read_modification_times(paths):
    return {path: path.stat().st_mtime_ns for path in paths}


def test_screen_redoes_only_what_is_missing_or_has_changed(corpus, tmp_path):
    heads = sorted((corpus / "brain" / "ixi").glob("*_T1w.nii.gz"))[:5]
    files = save_datasets(build_axial_series([0, 1, 2]), tmp_path / "in")
    table, out = tmp_path / "scans.csv", tmp_path / "out"
    table.write_text("\n".join(map(str, ["path", "in", "gone.nii", *heads, heads[0]])))
    arguments = ["screen", table, "--out", out, "--json"]
    interrupt_command(arguments, lambda: len(list(out.glob(".progress/*"))) >= 3, signal.SIGKILL)
    done = read_modification_times(
        out / "reports" / f"{stamp.name}.json" for stamp in out.glob(".progress/*")
    )
    assert len(done) < 7

    reports = list(map(json.loads, run_cli(*arguments).stdout.splitlines()))
    assert [report["verdict"] for report in reports] == ["skipped", "error", *["pass"] * 5]
    assert "no such file" in reports[1]["findings"][0]["message"]
    assert read_modification_times(done) == done
    assert len((out / "summary.csv").read_text().splitlines()) == 1 + 7

    os.utime(files[0])
    Path(reports[2]["files"]["figure"]).unlink()
    again = list(map(json.loads, run_cli(*arguments).stdout.splitlines()))
    redone = [i for i, (a, b) in enumerate(zip(reports, again, strict=True)) if a != b]
    assert redone == [0, 2]


def test_screen_redoes_a_report_when_the_settings_change(tmp_path):
    save_datasets(build_axial_series([0, 1, 2]), tmp_path / "in")
    arguments = ("screen", tmp_path / "in", "--out", tmp_path / "out", "--json")
    first = run_cli(*arguments).stdout
    assert run_cli(*arguments).stdout == first
    assert (
        run_cli(*arguments, env=os.environ | {"SCANWARDEN_ANALYSIS__OUTLIER_P": "0.1"}).stdout
        != first
    )


def test_fit_keeps_what_it_had_prepared_and_leaves_no_images_behind(corpus, tmp_path):
    heads = sorted((corpus / "brain" / "ixi").glob("*_T1w.nii.gz"))[:10]
    table, out = tmp_path / "cohort.csv", tmp_path / "models"
    table.write_text("\n".join(map(str, ["path", *heads, "gone.nii"])))
    arguments = ["fit", "brain-t1", table, "--out", out, "--json"]
    interrupt_command(arguments, lambda: len(list(out.glob(".*/*/model.json"))) >= 3, signal.SIGINT)
    done = read_modification_times(out.glob(".*/*/model.json"))

    process = subprocess.Popen([SCANWARDEN, *arguments], stdout=subprocess.PIPE)
    wait_until(lambda: len(list(out.glob(".*/*/model.json"))) == 10, 120)
    assert (len(done) < 10, read_modification_times(done)) == (True, done)
    summary = json.loads(process.communicate()[0])
    assert "no such file" in summary["left_out"][str(tmp_path / "gone.nii")]
    assert [path.name for path in out.iterdir()] == ["brain-t1"]
