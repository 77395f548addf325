import errno
import os
import select
import socket
import stat
import struct
import subprocess
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from io import BytesIO

import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, Association
from pynetdicom.dsutils import decode, encode
from pynetdicom.sop_class import StudyRootQueryRetrieveInformationModelFind

from scanwarden.network.listener import Listener
from scanwarden.pipeline.settings import load_settings
from scanwarden.storage.clock import ServiceClock
from scanwarden.storage.spool import Spool, Upload
from tests.support.dicom import build_axial_series, build_image, save_datasets
from tests.support.partial import send_partial_object
from tests.support.peers import is_listening
from tests.support.service import open_association, run_storescu, send_datasets, wait_until


@pytest.fixture
def spool_directory(tmp_path):
    (tmp_path / "spool").mkdir()
    return tmp_path / "spool"


@pytest.fixture
def start_listener(spool_directory):
    with ExitStack() as stack:

        def start(min_free_bytes=0, **dicom):
            settings = load_settings(flags={"dicom": {"port": 0, **dicom}}).dicom
            return stack.enter_context(
                Listener(
                    settings,
                    None,
                    Spool(spool_directory, min_free_bytes, ServiceClock()),
                    lambda _: None,
                )
            )

        yield start


def list_spool_files(spool_directory, subdirectory="*"):
    return sorted(spool_directory.glob(f"{subdirectory}/*"))


def test_echo(start_listener, dcmtk):
    assert (
        subprocess.run([dcmtk / "echoscu", "127.0.0.1", str(start_listener().port)]).returncode == 0
    )


def test_the_bytes_are_kept_unchanged_with_their_sender(start_listener, spool_directory):
    dataset = build_image()
    assert send_datasets(start_listener().port, [dataset]) == [0]
    (path,) = list_spool_files(spool_directory, "inbox")
    assert path.read_bytes().endswith(encode(dataset, False, True))
    assert dcmread(path).file_meta.SendingApplicationEntityTitle == "MR1"


def test_success_waits_for_the_file_and_its_name_to_be_synced(
    start_listener, spool_directory, monkeypatch
):
    port, synced, real_fsync = start_listener().port, [], os.fsync

    def slow_fsync(descriptor):
        time.sleep(0.2)  # simulates a slow disk
        real_fsync(descriptor)
        status = os.fstat(descriptor)
        synced.append(
            len(list_spool_files(spool_directory, "inbox"))
            if stat.S_ISDIR(status.st_mode)
            else status.st_size
        )

    monkeypatch.setattr(os, "fsync", slow_fsync)
    association = open_association(port)
    association.send_c_store(build_image())
    assert synced == [list_spool_files(spool_directory, "inbox")[0].stat().st_size, 1]
    association.release()


def test_each_of_many_senders_waits_for_a_sync_that_began_after_its_rename(
    start_listener, spool_directory, monkeypatch
):
    port, durable_uids, directory_syncs, real_fsync = start_listener().port, set(), [], os.fsync

    def traced_fsync(descriptor):
        is_directory, inbox_files = (
            stat.S_ISDIR(os.fstat(descriptor).st_mode),
            list_spool_files(spool_directory, "inbox"),
        )
        time.sleep(0.1 * is_directory)  # simulates a slow disk
        real_fsync(descriptor)
        if is_directory:
            directory_syncs.append(len(inbox_files))
            durable_uids.update(dcmread(path).SOPInstanceUID for path in inbox_files)

    def send_images(images):
        association = open_association(port)
        acknowledged_early = [
            item
            for item in images
            if association.send_c_store(item).Status or item.SOPInstanceUID not in durable_uids
        ]
        association.release()
        return acknowledged_early

    monkeypatch.setattr(os, "fsync", traced_fsync)
    with ThreadPoolExecutor(8) as threads:
        assert (
            list(threads.map(send_images, [build_axial_series(range(4)) for _ in range(8)]))
            == [[]] * 8
        )
    assert (directory_syncs[-1], len(directory_syncs) < 32) == (32, True)


def test_a_full_inbox_blocks_a_pull_and_not_a_live_scan(spool_directory):
    spool = Spool(spool_directory, 0, ServiceClock())

    def accept_upload(number, is_bulk):
        (upload := Upload(spool_directory, b"", b"")).write(b"%d" % number)
        upload.seal()
        spool.accept([upload], is_bulk)

    for number in range(512):
        accept_upload(number, False)
    with ThreadPoolExecutor(1) as thread:
        pulled = thread.submit(accept_upload, 512, True)
        wait_until(lambda: spool.count_pending() == 513)
        accept_upload(513, False)
        assert not pulled.done()
        spool.move_from_inbox(spool.list_pending(3), ())
        pulled.result(2)


def test_a_failed_fsync_returns_a_failure_status(start_listener, spool_directory, monkeypatch):
    def failing_fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    port = start_listener().port
    monkeypatch.setattr(os, "fsync", failing_fsync)
    assert (send_datasets(port, [build_image()]), list_spool_files(spool_directory)) == (
        [0xA700],
        [],
    )


def test_a_low_disk_tells_the_sender_to_retry(start_listener, spool_directory):
    assert (
        send_datasets(start_listener(min_free_bytes=1 << 60).port, [build_image()]),
        list_spool_files(spool_directory),
    ) == ([0xA700], [])


def test_an_object_above_the_size_limit_is_refused_and_the_next_is_accepted(
    start_listener, spool_directory
):
    statuses = send_datasets(
        start_listener(max_object_mb=1).port, [build_image(np.zeros((1024, 1024))), build_image()]
    )
    assert (statuses, len(list_spool_files(spool_directory))) == ([0xC000, 0], 1)


def test_a_large_object_is_not_held_in_memory(start_listener, spool_directory, dcmtk, tmp_path):
    files, port = (
        save_datasets([build_image(np.zeros((8000, 8000), np.uint16))], tmp_path / "large"),
        start_listener().port,
    )
    tracemalloc.start()
    run_storescu(dcmtk, port, files)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < list_spool_files(spool_directory)[0].stat().st_size / 10


@pytest.mark.parametrize(
    "sop_class", ["1.3.12.2.1107.5.9.1", "1.2.840.10008.5.1.4.1.1.6", uid.CTImageStorage]
)
def test_private_retired_and_other_classes_are_stored(start_listener, sop_class):
    assert send_datasets(start_listener().port, [build_image(SOPClassUID=sop_class)]) == [0]


def test_an_undecodable_transfer_syntax_is_skipped_for_the_next(start_listener):
    association = open_association(
        start_listener().port,
        syntaxes=[uid.MPEG2MPML, uid.JPEG2000Lossless, uid.ExplicitVRLittleEndian],
    )
    assert association.accepted_contexts[0].transfer_syntax == [uid.JPEG2000Lossless]
    association.release()


def test_each_context_gets_its_first_lossless_syntax_that_decodes(start_listener):
    lossy, explicit = uid.JPEG2000, uid.ExplicitVRLittleEndian
    expected = {
        (lossy,): lossy,
        (lossy, explicit): explicit,
        (explicit, lossy): explicit,
        (uid.RLELossless, explicit): uid.RLELossless,
        (explicit, uid.RLELossless): explicit,
        (uid.JPEGExtended12Bit, lossy): lossy,
        (uid.JPEGExtended12Bit,): None,
    }
    sender = AE()
    for syntaxes in expected:
        sender.add_requested_context(uid.MRImageStorage, list(syntaxes))
    association = sender.associate("127.0.0.1", start_listener().port)
    accepted = {c.context_id: c.transfer_syntax[0] for c in association.accepted_contexts}
    association.release()
    assert [accepted.get(2 * index + 1) for index in range(len(expected))] == [*expected.values()]


def test_queries_are_not_accepted(start_listener):
    assert not open_association(
        start_listener().port, StudyRootQueryRetrieveInformationModelFind
    ).is_established


def test_no_header_value_becomes_a_path(start_listener, spool_directory):
    dataset = build_image(
        SOPInstanceUID="../../escape", SeriesInstanceUID="../..", StudyInstanceUID="/"
    )
    assert send_datasets(start_listener().port, [dataset]) == [0]
    (path,) = [path for path in spool_directory.parent.rglob("*") if path.is_file()]
    assert (path.parent, "escape" in path.name) == (spool_directory / "inbox", False)


def test_fifty_associations_at_once(start_listener, spool_directory):
    port = start_listener().port
    with ThreadPoolExecutor(50) as threads:
        associations = list(threads.map(open_association, [port] * 50))
        statuses = list(
            threads.map(
                lambda a, d: a.send_c_store(d).Status, associations, build_axial_series(range(50))
            )
        )
        assert associations[0].acceptor.maximum_length > 16384
        list(threads.map(lambda association: association.release(), associations))
    assert (statuses, len(list_spool_files(spool_directory))) == ([0] * 50, 50)


def test_callers_past_the_limit_are_rejected_and_then_dropped(start_listener):
    port = start_listener(max_associations=2).port
    with ExitStack() as stack:

        def connect():
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), 20))
            wait_until(lambda: is_counted_or_closed(connection), 10)
            return connection

        for _ in range(2):
            stack.enter_context(open_raw_association(port))
        assert open_association(port).is_rejected
        connections = [connect() for _ in range(10)]
        wait_until(lambda: len(select.select(connections, [], [], 0)[0]) >= 8, 10)
    wait_until(lambda: is_accepted(port), 10)


def is_counted_or_closed(connection):
    """Return whether the listener runs an association thread for `connection`, or has closed it."""
    threads = (thread for thread in threading.enumerate() if isinstance(thread, Association))
    ports = {
        thread.requestor.port for thread in threads if thread.is_acceptor and thread.is_alive()
    }
    return connection.getsockname()[1] in ports or bool(select.select([connection], [], [], 0)[0])


def is_accepted(port):
    accepted = (association := open_association(port)).is_established
    association.release()
    return accepted


def test_port_probes_do_not_count_towards_the_association_limit(start_listener):
    port = start_listener(max_associations=2).port
    for _ in range(3):
        assert is_listening(port)
    wait_until(lambda: is_accepted(port), 10)


@pytest.mark.parametrize("initial_bytes", [b"", b"\x01\x00\x00\x00\x10\x00\x00"])
def test_an_idle_connection_blocks_no_other_client_and_is_closed(start_listener, initial_bytes):
    port = start_listener(idle_seconds=2).port
    with socket.create_connection(("127.0.0.1", port), timeout=20) as connection:
        connection.sendall(initial_bytes)
        assert send_datasets(port, [build_image()]) == [0]
        while connection.recv(100):
            pass


def test_only_allowed_callers_may_connect(start_listener):
    port = start_listener(allowed_callers=["MR1"]).port
    assert open_association(port, title="OTHER").is_rejected
    assert send_datasets(port, [build_image()]) == [0]


def test_a_disconnect_inside_an_object_leaves_no_file(start_listener, spool_directory):
    listener = start_listener()
    association, _ = send_partial_object(listener.port, build_image())
    wait_until(lambda: "MR1" in listener.get_transfer_start_times())
    assert len(list_spool_files(spool_directory, "partial")) == 1
    association.dul.socket.socket.shutdown(socket.SHUT_RDWR)
    wait_until(
        lambda: not list_spool_files(spool_directory) and not listener.get_transfer_start_times()
    )


def encode_p_data(*fragments, context=1):
    body = b"".join(struct.pack(">IBB", len(x) + 2, context, flags) + x for flags, x in fragments)
    return struct.pack(">BxI", 4, len(body)) + body


def encode_store_command(**overrides):
    command = Dataset()
    fields = {"CommandField": 1, "MessageID": 7, "CommandDataSetType": 0, "Priority": 0}
    uids = {"AffectedSOPClassUID": uid.MRImageStorage, "AffectedSOPInstanceUID": "1.2.3"}
    command.update(fields | uids | overrides)
    return encode(command, True, True)


@contextmanager
def open_raw_association(port, max_pdu=0):
    """Yield the socket of an association that pynetdicom has negotiated and detached from."""
    sender = AE()
    sender.add_requested_context(uid.MRImageStorage, uid.ExplicitVRLittleEndian)
    association = sender.associate("127.0.0.1", port, max_pdu=max_pdu)
    association.dul.kill_dul()
    association.dul.join()
    with association.dul.socket.socket as connection:
        connection.settimeout(20)
        yield connection


def read_response(connection):
    encoded, flags = b"", 0
    while not flags & 2:
        length, _, flags = struct.unpack(">6xIBB", connection.recv(12, socket.MSG_WAITALL))
        encoded += connection.recv(length - 2, socket.MSG_WAITALL)
    return decode(BytesIO(encoded), True, True)


def test_a_message_may_be_cut_into_fragments_anywhere(start_listener, spool_directory):
    command, data, rng = (
        encode_store_command(),
        encode(build_image(), False, True),
        np.random.default_rng(0),
    )
    with open_raw_association(start_listener().port, max_pdu=32) as connection:
        for _ in range(20):
            command_split, data_split = rng.integers(len(command)), rng.integers(len(data))
            parts = [
                (1, command[:command_split]),
                (3, command[command_split:]),
                (0, data[:data_split]),
                (2, data[data_split:]),
            ]
            pdu_split = rng.integers(1, 4)
            connection.sendall(
                encode_p_data(*parts[:pdu_split]) + encode_p_data(*parts[pdu_split:])
            )
            response = read_response(connection)
            assert (response.CommandField, response.MessageIDBeingRespondedTo) == (0x8001, 7)
            assert (response.Status, response.AffectedSOPInstanceUID) == (0, "1.2.3")
        for empty in (
            [(3, command), (2, b"")],
            [(3, encode_store_command(CommandDataSetType=0x0101))],
        ):
            connection.sendall(encode_p_data(*empty))
            assert read_response(connection).Status == 0xC000
    assert [path.read_bytes().endswith(data) for path in list_spool_files(spool_directory)] == [
        True
    ] * 20
    assert (
        dcmread(list_spool_files(spool_directory)[0]).file_meta.MediaStorageSOPInstanceUID
        == "1.2.3"
    )


@pytest.mark.parametrize(
    "invalid_pdu",
    [
        encode_p_data((2, b"data before its command")),
        encode_p_data((3, b"no command")),
        encode_p_data((3, encode_store_command(CommandField=0x20))),
        encode_p_data((3, encode_store_command()), context=9),
        encode_p_data((3, encode_store_command()), (0, b"ab"), (3, encode_store_command())),
        encode_p_data((1, bytes(20_000))),
        encode_p_data((3, encode_store_command()))[:6]
        + b"\xff" * (len(encode_store_command()) + 6),
        struct.pack(">BxI", 4, 1 << 31),
        struct.pack(">BxI", 1, 1 << 31),
        struct.pack(">BxI", 99, 0),
    ],
    ids=range(10),
)
def test_a_malformed_pdu_aborts_only_its_own_association(
    invalid_pdu, start_listener, spool_directory
):
    port = start_listener().port
    with open_raw_association(port) as connection:
        connection.sendall(invalid_pdu)
        assert connection.recv(1) in (b"\x07", b"")  # an abort
    wait_until(lambda: not list_spool_files(spool_directory))
    assert send_datasets(port, [build_image()]) == [0]


def test_an_idle_association_is_aborted(start_listener):
    with open_raw_association(start_listener(idle_seconds=1).port) as connection:
        assert connection.recv(1) == b"\x07"
