"""Kill the service or a worker at random times, while it delivers to a real PACS."""

import json
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from io import BytesIO
from itertools import count
from typing import NamedTuple

import psutil
from pydicom import dcmread
from pydicom.uid import generate_uid

from tests.support.dicom import build_axial_series, build_uids
from tests.support.service import LOCAL_BACKEND, RunningService, open_association, wait_until

_HEAD_INTERVAL = 10


class KillRunResult(NamedTuple):
    acknowledged: int
    series: int
    killed_twice_count: (
        int  # count of analyses killed twice, which by design end in an error report
    )
    violations: list[str]


def _build_study(study_number, head_paths):
    uids = build_uids(study_number)
    if not head_paths or study_number % _HEAD_INTERVAL:
        return build_axial_series(range(20), SliceThickness=1, **uids)
    images = list(map(dcmread, head_paths))
    for image in images:
        image.update(uids | {"SOPInstanceUID": generate_uid()})
    return images


def _send_until_stopped(port, sent_uids, stop_event, head_paths):
    """Send series until `stop_event` is set, retrying each image until it is acknowledged."""
    for study_number in count(1):
        pending = _build_study(study_number, head_paths)
        sent_uids[pending[0].SeriesInstanceUID] = {image.SOPInstanceUID for image in pending}
        while pending:
            with suppress(RuntimeError, OSError):
                association = open_association(port)
                association.dimse_timeout = 5
                while pending and association.send_c_store(pending[0]).get("Status") == 0:
                    pending.pop(0)
                    time.sleep(0.02)
                association.release()
            time.sleep(0.05)
        if stop_event.is_set():
            return


def _fetch_all_reports(service):
    reports, params = [], {"limit": 1000}
    while params.get("cursor", True):
        page = service.http.get("/api/v1/reports", params=params).json()
        reports, params["cursor"] = reports + page["items"], page["next_cursor"]
    return reports


def _was_killed_twice(report):
    return "worker process crashed" in str(report["findings"])


def _find_violations(reports, service, orthanc, sent_uids, head_uids):
    counts = Counter(uid for report in reports for uid in report["source"]["series_uids"])
    yield from (f"{uid} has {counts[uid]} current reports" for uid in sent_uids if counts[uid] != 1)
    for report in reports:
        (uid,), paths = report["source"]["series_uids"], report["source"]["paths"]
        if {dcmread(service.data / path).SOPInstanceUID for path in paths} != sent_uids[uid]:
            yield f"the report of {uid} lacks an acknowledged instance"
        if _was_killed_twice(report):
            continue
        if report["verdict"] != ("pass" if uid in head_uids else "skipped"):
            yield f"the report of {uid} says: {report['findings'][0]['message']}"
        # A report that became final before the rest of its series arrived is also delivered.
        published_count, previous_id = 1, report["supersedes"]
        while previous_id:
            superseded = service.http.get(f"/api/v1/reports/{previous_id}").json()
            published_count, previous_id = (
                published_count + (superseded["status"] == "final"),
                superseded["supersedes"],
            )
        modalities = Counter(
            dcmread(BytesIO(file)).Modality for file in orthanc.fetch_results(report["study_uid"])
        )
        if (
            modalities != {"SR": published_count, "DOC": modalities["DOC"]}
            or not 1 <= modalities["DOC"] <= published_count
        ):
            yield f"the PACS has {dict(modalities)} for {published_count} final reports of {uid}"


def run_with_kills(orthanc, directory, kill_count, seed, backend=LOCAL_BACKEND, head_paths=()):
    """Kill `kill_count` times. Every tenth series is from `head_paths`; others are synthetic."""
    rng, sent_uids, stop_event = random.Random(seed), {}, threading.Event()
    pacs = orthanc.destination | {
        "objects": ["sr", "pdf"],
        "verdicts": ["skipped", "pass", "fail", "error"],
    }
    settings = {
        "destinations": json.dumps([pacs]),
        "dicom__port": orthanc.scanwarden_ports[0],
        "outbox__max_retry_seconds": 1,
    }
    with orthanc.run_server():
        service = RunningService(directory, settings, backend=backend)
        sender = threading.Thread(
            target=_send_until_stopped,
            args=(service.port, sent_uids, stop_event, head_paths),
            daemon=True,
        )
        sender.start()
        try:
            for _ in range(kill_count):
                time.sleep(rng.uniform(0.2, 6))
                if rng.random() < 0.5:
                    service.kill()
                    service = RunningService(directory, settings, backend=backend)
                elif workers := service.list_workers():
                    with suppress(psutil.NoSuchProcess):
                        rng.choice(workers).kill()
            stop_event.set()
            wait_until(lambda: not sender.is_alive())

            def is_settled():
                # Checked in processing order, so that no work moves into a stage already checked.
                return (
                    not service.read_metric("inbox_objects")
                    and not service.query("SELECT key FROM studies WHERE is_open")
                    and not service.read_metric("stacks")
                    and all(study["status"] == "final" for study in service.list_studies())
                    and not service.read_metric("outbox_messages")
                )

            wait_until(is_settled, 600)
            reports = _fetch_all_reports(service)
            head_uids = set(
                list(sent_uids)[_HEAD_INTERVAL - 1 :: _HEAD_INTERVAL] if head_paths else ()
            )
            violations = list(_find_violations(reports, service, orthanc, sent_uids, head_uids))
        finally:
            stop_event.set()
            service.kill()
    return KillRunResult(
        sum(map(len, sent_uids.values())),
        len(sent_uids),
        sum(map(_was_killed_twice, reports)),
        violations,
    )
