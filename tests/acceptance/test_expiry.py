"""Expiry always makes progress, removes faces and names, and changes no verdict."""

import resource
import time

import psutil
from pydicom import uid

from tests.support.records import (
    EXPIRE_IMMEDIATELY,
    build_series,
    configure_destination,
    copy_images,
    erase_patient,
    find_traces,
    list_decisions,
    list_deliveries,
    post_decision,
    read_corpus_series,
    read_worklist,
    send_and_settle,
)
from tests.support.service import send_datasets, use_backend, wait_until


def restart_and_expire(serve, service, **settings):
    """Return a service with the default retention, on data whose images have expired."""
    service.kill()
    service = serve(**settings | EXPIRE_IMMEDIATELY)
    wait_until(lambda: not service.query("SELECT key FROM studies WHERE has_images"), 30)
    service.kill()
    return serve(**settings)


def test_late_images_change_no_expired_report_and_a_whole_resend_is_analysed(
    serve_locally, corpus, archive
):
    phantom = read_corpus_series(corpus, "siemens_phantom-acr-t1_1", "A")
    localizer = read_corpus_series(corpus, "ge_localizer-3plane_1", "B")
    service = serve_locally()
    reports = send_and_settle(service, phantom, localizer)
    (of_phantom,) = service.list_reports(study_uid=phantom[0].StudyInstanceUID)
    post_decision(service, of_phantom, "rejected")
    archive.start()
    service = restart_and_expire(serve_locally, service, **configure_destination(archive))
    assert service.query("SELECT id FROM stacks WHERE record <> ''") == []

    (raw,) = copy_images(phantom[:1], SOPClassUID=uid.RawDataStorage, SOPInstanceUID="1.9")
    del raw.PixelData
    studies = service.list_studies()
    assert send_and_settle(service, [raw], localizer[:1]) == reports
    assert send_and_settle(service, [phantom[index] for index in (0, 1, 5)]) == reports
    assert (service.list_studies(), list_deliveries(service)) == (studies, [])

    new, *others = send_and_settle(service, phantom)
    assert (new["supersedes"], new["measurements"]) == (
        of_phantom["id"],
        of_phantom["measurements"],
    )
    assert (len(others), list_decisions(service, new)[0]["decision"]) == (3, "rejected")


@use_backend("distributed")
def test_faces_and_names_expire_and_the_patient_can_still_be_erased(serve, corpus, archive):
    head = read_corpus_series(corpus, "siemens_t1-2dflash-hfs_1", "A")
    archive.start()
    service = serve(**(settings := configure_destination(archive)))
    (report,) = send_and_settle(service, head[:17] + head[18:])
    wait_until(lambda: len(archive.received) == 3 and not service.read_metric("outbox_messages"))
    service.kill()
    service = serve(**settings | EXPIRE_IMMEDIATELY)
    wait_until(lambda: "identifiers_expired" in service.log, 30)
    assert [path.name for path in service.data.glob("results/*")] == [f"{report['id']}.sr.dcm"]
    assert (find_traces(service.data, "A"), service.list_reports()) == ([], [report])
    assert "Name expired" in service.http.get("/").text

    for delivery in list_deliveries(service):
        service.http.post(f"/api/v1/deliveries/{delivery['id']}/retry")
    wait_until(lambda: {delivery["state"] for delivery in list_deliveries(service)} == {"expired"})
    assert (len(archive.received), erase_patient(service, "A").json()) == (3, {"studies": 1})


def test_name_days_keeps_the_name_after_the_images(serve_locally):
    send_and_settle(service := serve_locally(), build_series("A"))
    service.kill()
    service = serve_locally(storage__name_days=1, **EXPIRE_IMMEDIATELY)
    wait_until(lambda: "documents_expired" in service.log)
    # The next stage would have run by the time that a later study has expired.
    send_datasets(service.port, build_series("B", 2))
    wait_until(lambda: service.log.count("documents_expired") == 2)
    assert len(read_worklist(service, search="PtAx")) == 1


@use_backend("distributed")
def test_results_for_a_renamed_destination_are_stranded_and_can_be_rerouted(serve, archive):
    service = serve(**configure_destination(archive))
    send_and_settle(service, build_series("A"))
    wait_until(lambda: [bool(d["attempts"]) for d in list_deliveries(service)] == [True] * 2)
    service = restart_and_expire(serve, service, **configure_destination(archive, name="new"))
    assert [delivery["state"] for delivery in list_deliveries(service)] == ["stranded"] * 2
    assert service.read_metric("outbox_messages", destination="pacs") == 2
    assert "which is not in the settings" in service.http.get("/deliveries").text

    archive.start()
    for name, status in (("absent", 404), ("new", 200), ("new", 409)):
        body = {"old_destination": "pacs", "new_destination": name}
        assert service.http.post("/api/v1/deliveries/reroute", json=body).status_code == status
    wait_until(lambda: "identifiers_expired" in service.log)
    assert [result.PatientID for result in archive.received] == ["ID-PtAx"] * 2
    assert find_traces(service.data, "A") == []


def test_a_refused_object_is_given_up_and_holds_no_image(serve_locally, archive):
    archive.declined_classes = [uid.KeyObjectSelectionDocumentStorage]
    archive.start()
    service = serve_locally(**configure_destination(archive) | EXPIRE_IMMEDIATELY)
    send_datasets(service.port, build_series("A", depths=(0, 5, 15, 20)))
    wait_until(lambda: "images_expired" in service.log, 30)
    states = {delivery["kind"]: delivery["state"] for delivery in list_deliveries(service)}
    assert states == {"sr": "delivered", "pdf": "delivered", "kos": "refused"}
    assert service.read_metric("deliveries_total", result="refused") == 1


def test_expiry_frees_space_while_every_write_fails(serve_locally):
    service = serve_locally()
    old = send_and_settle(service, *(build_series("A", number) for number in range(1, 13)))
    service.kill()
    # The older studies fall due some seconds after the start.
    ((age,),) = service.query(f"SELECT {time.time()} - MIN(last_arrival) FROM studies")
    service = serve_locally(storage__image_days=(age + 15) / 86400, assembly__settle_seconds=3)
    send_datasets(service.port, build_series("B", 20))
    # Once the new series is indexed, its report is still to be stored and made final.
    wait_until(lambda: len(service.query("SELECT path FROM instances")) == 26)
    wait_until(lambda: len(list(service.data.glob("objects/*/*"))) == 26)
    process, unlimited = psutil.Process(service.process.pid), resource.RLIM_INFINITY
    process.rlimit(resource.RLIMIT_FSIZE, (0, unlimited))
    wait_until(lambda: len(list(service.data.glob("objects/*/*"))) == 2, 40)
    process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert send_and_settle(service, build_series("A", 1, depths=[15]))[1:] == old
