"""Real Orthanc, PostgreSQL and other programs, each on a free port of loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx

from tests.support.processes import SCANWARDEN
from tests.support.service import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
_STOP_TIMEOUT_SECONDS = 10
_ENVIRONMENT_OVERRIDES = {
    "TCP_NODELAY": "1",  # otherwise DCMTK and Orthanc stall on each image
    # An idle Dask would take a tenth of a core from the tests.
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "10s",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}

# Below the ephemeral range, and disjoint between test processes, because an allocated port may stay
# unbound for a while, such as that of a stopped server.
_PORTS = count(20_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw20")[2:]))


def find_free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def run_server(command, port, stop_signal=signal.SIGTERM, **options):
    """Run `command` for the duration of the context, which starts once `port` is listening."""
    no_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        list(map(str, command)), env=os.environ | _ENVIRONMENT_OVERRIDES, **no_output | options
    )
    try:
        wait_until(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, command
        yield process
    finally:
        process.send_signal(stop_signal)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_TIMEOUT_SECONDS)
        process.kill()
        process.wait()


class Orthanc:
    """An Orthanc whose data outlive a run. It reaches `scanwarden_ports` (DICOM, HTTP)."""

    def __init__(self, directory):
        self.port, self.http_port, *self.scanwarden_ports = (find_free_port() for _ in range(4))
        self.url = f"http://127.0.0.1:{self.http_port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=120)
        self._directory = directory
        self._config = {
            "StorageDirectory": str(directory),
            "SyncStorageArea": False,
            "DicomAet": "ORTHANC",
            "DicomPort": self.port,
            "DicomCheckCalledAet": True,
            "HttpPort": self.http_port,
            "Plugins": [str(DICOMWEB_PLUGIN)],
            "DicomModalities": {
                "scanwarden": ["SCANWARDEN", "127.0.0.1", self.scanwarden_ports[0]]
            },
            "DicomWeb": {
                "Servers": {"qc": [f"http://127.0.0.1:{self.scanwarden_ports[1]}/dicomweb/"]}
            },
        }

    @property
    def destination(self):
        """The settings of this Orthanc as a destination."""
        return {"name": "pacs", "ae_title": "ORTHANC", "host": "127.0.0.1", "port": self.port}

    def run_server(self, **overrides):
        self._directory.mkdir(exist_ok=True)
        (file := self._directory / "orthanc.json").write_text(json.dumps(self._config | overrides))
        return run_server(["Orthanc", file], self.http_port)

    def upload(self, files):
        for file in files:
            self.http.post("/instances", content=file.read_bytes()).raise_for_status()

    def fetch_results(self, study_uid):
        """Return the DICOM files that scanwarden has stored in the study `study_uid`."""
        query = {"StudyInstanceUID": study_uid, "Manufacturer": "scanwarden"}
        ids = self.http.post("/tools/find", json={"Level": "Instance", "Query": query}).json()
        return [self.http.get(f"/instances/{id}/file").content for id in ids]


class Postgres:
    """A PostgreSQL whose data outlive a run. Under root, it runs as the user postgres."""

    def __init__(self, programs):
        self._programs, self._port, self._numbers = programs, find_free_port(), count()
        self._directory = tempfile.TemporaryDirectory(dir="/tmp")
        Path(self._directory.name).chmod(0o777)
        self.data_directory = Path(self._directory.name, "data")
        self._as_user = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}
        self._client = ["-h", "127.0.0.1", "-p", str(self._port), "-U", "qc"]
        options = ["-D", self.data_directory, "-U", "qc", "-E", "UTF8", "--no-sync", "-A", "trust"]
        subprocess.run(
            [programs / "initdb", *options], check=True, capture_output=True, **self._as_user
        )

    @contextmanager
    def run_server(self, certificate=None):
        """Run the server, and stop it with SIGQUIT: SIGTERM would wait for all its clients.

        `certificate` is the path, without the suffixes .crt and .key, of the TLS key pair.
        """
        server = [
            self._programs / "postgres",
            "-D",
            self.data_directory,
            *self._client[:4],
            "-k",
            "",
        ]
        for suffix in (".crt", ".key") if certificate else ():
            path = shutil.copy(
                certificate.with_suffix(suffix), self.data_directory / f"server{suffix}"
            )
            shutil.chown(path, self.data_directory.owner())
        server += ["-l"] if certificate else []
        with run_server(server, self._port, signal.SIGQUIT, **self._as_user):
            ready_command = [self._programs / "pg_isready", "-q", *self._client]
            wait_until(lambda: subprocess.run(ready_command).returncode == 0)
            yield self

    def create_database(self, dump=None):
        """Create a database, restore the SQL file `dump` into it if given, and return its URL."""
        name = f"qc{next(self._numbers)}"
        subprocess.run([self._programs / "createdb", *self._client, name], check=True)
        if dump:
            restore_command = [
                self._programs / "psql",
                *self._client,
                "-v",
                "ON_ERROR_STOP=1",
                "-f",
                dump,
            ]
            subprocess.run([*restore_command, name], check=True, capture_output=True)
        return f"postgresql://qc@127.0.0.1:{self._port}/{name}"


@contextmanager
def run_dask_scheduler(port, pki=None):
    """Yield the scheduler's address, and a context manager that runs a one-core worker."""
    command, address = (
        [Path(SCANWARDEN).with_name("dask")],
        f"{'tls' if pki else 'tcp'}://127.0.0.1:{port}",
    )
    files = {"ca-file": "ca.crt", "cert": "theirs.crt", "key": "theirs.key"} if pki else {}
    common_options = [
        *(f"--tls-{name}={pki / file}" for name, file in files.items()),
        "--no-dashboard",
    ]
    common_options += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]

    def run_worker(*options):
        worker_port = find_free_port()
        arguments = [
            "worker",
            address,
            "--nthreads=1",
            f"--worker-port={worker_port}",
            *common_options,
            *options,
        ]
        return run_server([*command, *arguments], worker_port, cwd="/")

    with run_server([*command, "scheduler", f"--port={port}", *common_options], port):
        yield address, run_worker


def create_certificates(directory):
    """Write a .crt and a .key each for `ca`, `ours`, `theirs` and the self-signed `stranger`."""
    for name in ("ca", "ours", "theirs", "stranger"):
        command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
        command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.crt"]
        if name in ("ours", "theirs"):
            command += ["-CA", "ca.crt", "-CAkey", "ca.key"]
            command += ["-addext", "subjectAltName=IP:127.0.0.1"]
            command += ["-addext", "basicConstraints=CA:FALSE"]
        else:
            command += ["-addext", "keyUsage=keyCertSign,digitalSignature"]
        subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return directory
