"""The life of a drift event, through the API, the metrics and the alerts."""

import json

import numpy as np
import pytest
from sqlalchemy import select

from scanwarden.storage.tables import BaselineScanRow, DeliveryRow
from tests.support.drift import LOW_SNR, USUAL_SNR, SimulatedScanner, get_day

DAY_SECONDS = 86400


@pytest.fixture
def scanner(start_service, webhook):
    channels = [{"name": "physics", "url": webhook.url, "scanners": ["East*"]}]
    return SimulatedScanner(
        start_service(
            alerts={"channels": channels, "weekly_digest": False},
            baselines={"min_scanner_scans": 12, "min_scans": 12, "max_scans": 30},
        )
    )


@pytest.fixture
def api(scanner, open_api):
    return open_api(scanner.service)


@pytest.fixture
def drifted(scanner, api):
    """The scanner with an approved baseline, and an SNR that dropped on day 12."""
    scanner.add_scans(range(12))
    api.post(f"{scanner.path}/approve").raise_for_status()
    scanner.add_scans(range(12, 17), LOW_SNR)
    return scanner


def list_states(scanner):
    return [(event.started_on, event.outcome) for event in scanner.list_events()]


def list_alert_texts(scanner):
    scanner.service.advance(3601)
    with scanner.service.data.transaction() as session:
        contents = session.scalars(select(DeliveryRow.content).order_by(DeliveryRow.id))
        return [notice["text"] for text in contents for notice in json.loads(text)["notices"]]


def test_a_drift_repeats_its_alert_until_acknowledged_and_ends_after_a_repair(drifted, api):
    (start_text,) = list_alert_texts(drifted)
    assert "fallen from its baseline of 40" in start_text
    drifted.service.advance(DAY_SECONDS)
    drifted.add_scans([17], LOW_SNR)
    assert len(list_alert_texts(drifted)) == 2

    for name in ("Ada", "Bob"):  # a repeated request keeps the first record
        body = {"name": name, "comment": "Service is booked"}
        event = api.post("/api/v1/drift-events/1/acknowledge", json=body).json()
    assert (event["acknowledgement"]["user"], event["outcome"]) == ("Ada (no login)", None)
    labels = f'scanner="{drifted.id}",severity="review"'
    assert f'drift_events{{{labels},state="acknowledged"}} 1' in api.get("/metrics").text
    drifted.service.advance(DAY_SECONDS)
    drifted.add_scans([18], LOW_SNR)
    drifted.add_scans([19])  # one good scan is not a recovery
    assert (list_states(drifted), len(list_alert_texts(drifted))) == ([(get_day(12), None)], 2)

    for day in range(20, 26):
        drifted.add_scans([day])
    assert list_states(drifted) == [(get_day(12), "recovered")]
    assert ["back at their baseline" in text for text in list_alert_texts(drifted)[2:]] == [True]
    assert f"drifting_protocols{{{labels}" not in api.get("/metrics").text
    assert api.get(drifted.path).json()["usable_studies"] == 26 - 7
    assert api.post("/api/v1/drift-events/1/accept").status_code == 409
    assert api.get("/api/v1/drift-events", params={"state": "open"}).json()["items"] == []


def test_a_drift_outlasts_older_scans_a_refit_on_all_scans_and_a_rollback(drifted, api):
    drifted.add_scans(range(-20, 0))
    assert len(drifted.service.select(BaselineScanRow)) == 30
    for action in ("refit", "approve", "rollback", "rollback"):
        api.post(f"{drifted.path}/{action}").raise_for_status()
        drifted.settle_reports()
        assert list_states(drifted) == [(get_day(12), None)], action
    assert api.get(drifted.path).json()["drift"] == "review"


def test_an_accepted_state_is_monitored_at_once_and_gets_a_new_baseline(drifted, api):
    for _ in range(2):
        event = api.post("/api/v1/drift-events/1/accept", json={"comment": "New coil"}).json()
    assert (event["outcome"], event["end"]["comment"]) == ("accepted", "New coil")
    drifted.add_scans(range(17, 24), LOW_SNR)
    assert list_states(drifted) == [(get_day(12), "accepted")]
    assert api.get(f"{drifted.path}/trends").json()["centres"]["phantom_snr"] == pytest.approx(
        LOW_SNR, rel=0.02
    )
    assert [v["state"] for v in api.get(drifted.path).json()["versions"]] == ["active", "proposed"]
    drifted.add_scans(range(24, 27), 0.7 * LOW_SNR)
    assert list_states(drifted)[0] == (get_day(24), None)


def test_approving_a_refit_on_the_drifted_scans_accepts_them(drifted, api):
    drifted.add_scans(range(17, 22), LOW_SNR)
    drifted.add_scans([-1])  # the latest to arrive, but not among the latest acquired
    api.post(f"{drifted.path}/refit", json={"last": 10}).raise_for_status()
    drifted.settle_reports()
    baseline = api.post(f"{drifted.path}/approve").json()
    drifted.add_scans(range(22, 26), LOW_SNR)
    assert list_states(drifted) == [(get_day(12), "accepted")]
    assert [(a["action"], a["version"], a["user"]) for a in baseline["actions"]] == [
        ("approve", 1, "local"),
        ("refit", 2, "local"),
        ("approve", 2, "local"),
    ]


@pytest.mark.parametrize(
    "days", [range(20), range(19, -1, -1), np.random.default_rng(0).permutation(20).tolist()]
)
def test_a_drift_within_the_baseline_is_found_in_any_order_and_a_repair_ends_it(scanner, days):
    for day in days:
        scanner.add_scans([day], USUAL_SNR if day < 6 else LOW_SNR)
    assert list_states(scanner) == [(get_day(6), None)]
    for day in range(20, 26):
        scanner.add_scans([day])
    assert list_states(scanner) == [(get_day(6), "recovered")]
