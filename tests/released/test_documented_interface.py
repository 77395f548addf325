"""The commands, settings and Python calls that the manual of release 0.1.0 shows still work."""

import json
import re
import shlex
import tomllib
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tomlkit
import typer

import scanwarden
from scanwarden.checks.protocol_files import load_protocols
from scanwarden.cli.app import app
from scanwarden.demo import anatomy
from scanwarden.pipeline.settings import load_settings
from tests.support.dicom import (
    MPRAGE,
    build_axial_series,
    build_synthetic_head,
    save_datasets,
    slice_volume,
)
from tests.support.peers import find_free_port
from tests.support.service import RunningService, run_cli, wait_until

MANUAL = tomllib.loads(Path(__file__).with_name("manual-0.1.0.toml").read_text())


def run_command(line, *options, expected_status=0, **run_options):
    result = run_cli(*shlex.split(line), *options, **run_options)
    assert result.returncode == expected_status, (line, result.stderr)
    return result.stdout


@pytest.mark.parametrize("line", MANUAL["commands"])
def test_every_command_line_parses(line):
    command, arguments = typer.main.get_command(app), shlex.split(line)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    context = command.make_context(line, [*arguments, "--config", "site.toml"])
    assert context.params["config"] == Path("site.toml")


@pytest.mark.parametrize("name", MANUAL["settings"])
def test_every_settings_example_loads(name, tmp_path):
    (path := tmp_path / "site.toml").write_text(tomlkit.dumps(example := MANUAL["settings"][name]))
    loaded = load_settings(path).model_dump(mode="json", exclude_unset=True)
    assert example.keys() <= loaded.keys() | loaded["limits"].keys()


def test_every_protocol_example_loads(tmp_path):
    for name, example in MANUAL["protocols"].items():
        (tmp_path / f"{name}.toml").write_text(tomlkit.dumps(example))
    assert {protocol.name for protocol in load_protocols(tmp_path)} == MANUAL["protocols"].keys()


def test_the_file_commands_and_the_python_calls_run(released):
    save_datasets(
        slice_volume(build_synthetic_head(), ProtocolName="mprage", **MPRAGE), released / "exams"
    )
    run_command("protocol learn exams --name trial-t1 --out protocols/trial-t1.toml")
    output = run_cli(
        *shlex.split("screen exams --out qc --models models --protocols protocols --json")
    )
    (printed_report,) = map(json.loads, output.stdout.splitlines())
    assert output.returncode == (printed_report["verdict"] != "pass")
    assert (printed_report["route"], printed_report["protocol"]["checked_against"]) == (
        "brain-t1",
        ["trial-t1"],
    )
    assert all(
        Path(path).is_file() for path in (*printed_report["files"].values(), "qc/summary.csv")
    )

    (report,) = scanwarden.screen(["exams"], out="qc", models="models", protocols="protocols")
    assert (report.id, report.route, report.verdict) == tuple(
        printed_report[key] for key in ("id", "route", "verdict")
    )
    assert (report.verdict.needs_attention, bool(report.headline)) == (output.returncode, True)
    assert report.source.paths[0].startswith("exams/")

    cine = anatomy.generate_cine()[[0, 6]].T
    nibabel.Nifti1Image(cine, np.diag([1.6, 1.6, 10, 1])).to_filename("heart.nii")
    (cardiac_report,) = scanwarden.screen(
        "heart.nii", route="cardiac-sax", config="site.toml", height_cm=175, weight_kg=74
    )
    assert cardiac_report.measurements["lv_edv_index"].value > 0
    with pytest.raises(scanwarden.ScanwardenError):
        scanwarden.screen("exams", route="liver")


def test_the_service_commands_run(released, orthanc, webhook):
    config = tomllib.loads(Path("site.toml").read_text())
    config["alerts"]["channels"][0]["url"] = webhook.url
    config |= {"destinations": [orthanc.destination], "storage": {"image_days": 0}}
    config |= {"http": {"port": (port := find_free_port())}, "dicom": {"port": find_free_port()}}
    credentials = run_cli("credentials", "ada", "--reviewer", "--token")
    Path("site.toml").write_text(tomlkit.dumps(config) + credentials.stdout)
    (token,) = re.findall(r"[\w-]{40,}", credentials.stderr)
    service = RunningService(released / "sqlite", {"http__port": port}, "site.toml")
    service.http.headers["Authorization"] = f"Bearer {token}"
    environment = service.environment | {"SCANWARDEN_TOKEN": token}

    def run_json(line, **run_options):
        output = run_command(line, "--config=site.toml", "--json", env=environment, **run_options)
        return [json.loads(line) for line in output.splitlines()]

    webhook.start()
    try:
        with orthanc.run_server():
            service.wait_until_ready()
            assert all(check["ok"] for check in run_json("doctor --data-dir sqlite/data"))
            orthanc.upload(
                save_datasets(
                    build_axial_series([0, 5], AccessionNumber="A123"), released / "archive"
                )
            )
            assert run_json("pull --accession A123 --out exams")[0]["objects"] == 2
            assert run_json("pull --accession A123")[0]["objects"] == 2
        wait_until(lambda: service.list_reports(study_uid="1.2.3"))

        (baseline,) = (b for b in run_json("baseline list --kind scanner") if b["active_version"])
        assert len(run_json(f"baseline show {baseline['id']}")[0]["versions"]) == 1
        assert run_json(f"baseline rollback {baseline['id']}")[0]["active_version"] is None
        assert run_json(f"baseline approve {baseline['id']} --version 1")[0]["active_version"] == 1
        assert len(run_json(f"baseline refit {baseline['id']} --last 10")[0]["versions"]) == 2

        run_json("alerts test")
        assert run_json("alerts mute demo-3t --hours 4")[0]["muted_until"]
        assert "demo-3t" in str(run_json("alerts status"))
        assert run_json("erase DEMO-GAP") == [{"studies": 1}]

        paths = service.http.get("/openapi.json").json()["paths"]
        url_patterns = {re.sub(r"{\w+}", "{}", path) for path in paths}
        assert set(MANUAL["urls"]) <= url_patterns
        metrics = service.http.get("/metrics").text
        assert [name for name in MANUAL["metrics"] if f"# TYPE {name} " not in metrics] == []
    finally:
        service.kill()
