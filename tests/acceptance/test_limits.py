"""Input past a stated limit is refused, by processes that may not take much memory."""

import gzip
import json
import resource
import socket
import struct
import subprocess
import sys
import zlib
from contextlib import ExitStack
from functools import partial

import httpx
import nibabel
import numpy as np
import psutil
import pytest
from pydicom import dcmread, uid

from scanwarden.network.stow import encode_multipart
from tests.support.dicom import (
    MPRAGE,
    build_axial_series,
    build_image,
    encode_nested_sequences,
    encode_private_block,
    insert_private_bytes,
    save_datasets,
)
from tests.support.large_inputs import encode_private_elements, save_enhanced_object
from tests.support.service import run_cli, run_storescu, send_datasets, wait_until

CAP = (600 << 20, 600 << 20)


def write_deflated_zeros(path, megabytes):
    """Of a file whose pixel data is followed by that much padding."""
    start = 144 + dcmread(path).file_meta.FileMetaInformationGroupLength
    content, deflater = path.read_bytes(), zlib.compressobj(wbits=-zlib.MAX_WBITS)
    body = zlib.decompress(content[start:], -zlib.MAX_WBITS)
    body += struct.pack("<HH2sHI", 0xFFFC, 0xFFFC, b"OB", 0, megabytes << 20)
    first, block = (
        deflater.compress(part) + deflater.flush(zlib.Z_FULL_FLUSH)
        for part in (body, bytes(1 << 20))
    )
    path.write_bytes(content[:start] + first + block * megabytes + deflater.flush())


def test_each_limit_on_files_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # each thread has a buffer, which counts
    directory = tmp_path / "in"

    def saved(name, images, **claims):
        for item in images:
            item.update({"SeriesInstanceUID": f"1.{len(name)}.{ord(name[0])}", **claims})
        return save_datasets(images, directory / name)

    (bomb := build_image()).file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    write_deflated_zeros(*saved("deflated", [bomb]), 3000)
    saved("frames", [build_image()], NumberOfFrames=2_000_000_000)
    saved("pixels", build_axial_series(range(100), **MPRAGE), Rows=4000, Columns=4000)
    saved("image", [build_image()], Rows=65535, Columns=65535)
    insert_private_bytes(*saved("nested", [build_image()]), encode_nested_sequences(1_000_000))
    (header := nibabel.Nifti1Header()).set_data_shape((2000, 2000, 2000))
    header.set_sform([[0.1, 0, 0, 0], [0, 0.1, 0, 0], [0, 0, 0.1, 0], [0, 0, 0, 1]])
    (directory / "nifti").mkdir()
    (directory / "nifti" / "a_T1w.nii.gz").write_bytes(
        gzip.compress(header.binaryblock + bytes(999))
    )
    insert_private_bytes(*saved("elements", [build_image()]), encode_private_elements(600_000))
    saved("sound", [build_image()])

    capped = partial(resource.setrlimit, resource.RLIMIT_DATA, CAP)
    result = run_cli("screen", directory, "--out", tmp_path / "out", "--json", preexec_fn=capped)
    told = {
        report["source"]["paths"][0].split("/")[-2]: (report["verdict"], str(report["findings"]))
        for report in map(json.loads, result.stdout.splitlines())
    }
    assert told.pop("sound")[0] == "skipped", result.stderr
    expected = {
        "deflated": "inflates past the limit",
        "frames": "limit of 100,000 frames",
        "nested": "nested too deeply",
        "elements": "limit of 500,000 elements",
        **dict.fromkeys(("pixels", "image", "nifti"), "limit of 134,217,728 voxels"),
    }
    assert {name: (v, expected[name] in text or text) for name, (v, text) in told.items()} == (
        dict.fromkeys(expected, ("error", True))
    )


def test_each_limit_on_the_network_leaves_the_service_serving(serve_locally, dcmtk, tmp_path):
    service = serve_locally(dicom__max_object_mb=50)
    service.wait_until_ready()
    process = psutil.Process(service.process.pid)
    # Far less than is sent below. Each thread's stack counts too.
    process.rlimit(resource.RLIMIT_DATA, (cap := process.memory_info().data + (200 << 20), cap))
    (path,) = save_datasets([build_image()], tmp_path / "in")
    body, headers = encode_multipart([path.read_bytes()])
    start, boundary, end = body.rpartition(b"\r\n--")
    endless = iter([start, *[bytes(1 << 20)] * 400, boundary + end])
    answer = service.http.post("/dicomweb/studies", content=endless, headers=headers)
    assert (answer.status_code, "larger than" in answer.headers["warning"]) == (409, True)
    insert_private_bytes(path, encode_private_block(400 << 20))
    with pytest.raises(AssertionError):
        run_storescu(dcmtk, service.port, [path])
    path.unlink()
    assert service.read_metric("instances_refused_total", cause="too_large") == 2
    assert send_datasets(service.port, [build_image()]) == [0]
    service.wait_for_final_reports(1)
    assert list((service.data / "partial").iterdir()) == []


def test_idle_connections_do_not_block_the_health_check_and_are_closed(serve_locally):
    service = serve_locally()
    with ExitStack() as stack:
        address = ("127.0.0.1", service.http.base_url.port)
        idle = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(600)]
        idle[-1].sendall(b"GET /healthz HTT")
        assert httpx.get(service.http.base_url.join("/healthz"), trust_env=False).status_code == 200
        assert [connection.recv(1) for connection in idle[-2:]] == [b"", b""]


def test_a_large_header_delays_no_other_series(serve_locally, dcmtk, tmp_path):
    path = save_enhanced_object(tmp_path / "in", 20_000, private_count=50_000)
    service = serve_locally()
    service.wait_until_ready()
    run_storescu(dcmtk, service.port, [path])
    send_datasets(service.port, build_axial_series([0, 5], SeriesInstanceUID="1.2.3.2"))
    (first,) = wait_until(service.list_reports, 30)
    assert (first["source"]["series_uids"], service.read_metric("inbox_objects")) == (
        ["1.2.3.2"],
        1,
    )
    assert [report["verdict"] for report in service.wait_for_final_reports(3)] == ["skipped"] * 2


def measure_peak_bytes(statement):
    """Return the peak resident memory of a new interpreter that runs `statement`."""
    script = f"{statement}\nprint(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    return 1024 * int(subprocess.check_output([sys.executable, "-c", script]).split()[-1])


def test_the_memory_for_a_frame_is_bounded(tmp_path):
    """A fifth of the frame limit, against a fifth of 0.5 GB."""
    peaks = [
        measure_peak_bytes(
            "from scanwarden.imaging.reading import read_instance\n"
            f"assert len(read_instance('{path}').frames) == {count}"
        )
        for count in (40, 20_000)
        for path in [save_enhanced_object(tmp_path / str(count), count)]
    ]
    assert peaks[1] - peaks[0] < 100e6


def test_the_memory_for_a_table_is_bounded(tmp_path):
    """A tenth of the size limit, against a tenth of 1 GB."""
    peaks = []
    for row_count in (10, 10_000):
        values = np.random.default_rng(0).uniform(100, 999, (row_count, 110))
        rows = (
            f"s{index}," + ",".join(map("{:.4f}".format, row)) for index, row in enumerate(values)
        )
        header = ",".join(["id", *(f"x{index}" for index in range(110))])
        (path := tmp_path / "table.csv").write_text("\n".join([header, *rows]))
        peaks.append(
            measure_peak_bytes(
                "from pathlib import Path; from scanwarden.cohort.table import read_features\n"
                f"assert len(read_features(Path('{path}')).numbers) == 110"
            )
        )
    assert peaks[1] - peaks[0] < 100e6
