import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from pathlib import Path

import httpx
import pytest
import tomlkit
from hypothesis import settings as hypothesis_settings
from hypothesis.internal.conjecture import providers
from playwright.sync_api import expect, sync_playwright

from scanwarden.pipeline.models import load_models
from scanwarden.pipeline.settings import load_settings
from scanwarden.workers.pool import WorkerPool
from tests.support.archive import Archive
from tests.support.dashboard import open_page, serve_http
from tests.support.peers import (
    DICOMWEB_PLUGIN,
    Orthanc,
    Postgres,
    find_free_port,
    run_dask_scheduler,
)
from tests.support.receivers import MailServer, Webhook
from tests.support.service import LOCAL_BACKEND, Backend, RunningService
from tests.support.stepped_service import FakeTime, SteppedService

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None
)
hypothesis_settings.load_profile("seeded")
# Hypothesis also draws literals from the imported modules, which would make the examples depend
# on the order of the tests.
providers._get_local_constants = lambda: providers._local_constants


def _skip_or_fail(requirement):
    """Skip the test for lack of `requirement`, or fail it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {requirement}")


@pytest.fixture(scope="session")
def corpus():
    directory = Path(os.environ.get("SCANWARDEN_CORPUS", "corpus")).resolve()
    if not (directory / "dicom" / "series.csv").exists():
        _skip_or_fail("the unpacked corpus in SCANWARDEN_CORPUS")
    return directory


@pytest.fixture(scope="session")
def build_case(corpus, tmp_path_factory):
    """A function that returns the directory of a named test case, built from the corpus."""
    scripts = Path(os.environ.get("SCANWARDEN_CASES", "cases")).resolve()
    if not (scripts / "make_series_cases.py").exists():
        _skip_or_fail("the directory of make_series_cases.py in SCANWARDEN_CASES")
    sys.path.append(str(scripts))
    import_module("make_series_cases")  # it adds to the builders of make_cases
    builders, root = import_module("make_cases").CASE_BUILDERS, tmp_path_factory.mktemp("cases")

    @cache
    def build_directory(name):
        (root / name).mkdir()
        builders[name](corpus, root / name)
        return root / name

    return build_directory


@pytest.fixture(scope="session")
def dcmtk():
    # pynetdicom installs programs named storescu and echoscu, but no dcmsend.
    if not (dcmsend := shutil.which("dcmsend")):
        _skip_or_fail("DCMTK (Debian: dcmtk)")
    return Path(dcmsend).parent


@pytest.fixture(scope="session")
def dciodvfy():
    return shutil.which("dciodvfy") or _skip_or_fail("dciodvfy (Debian: dicom3tools)")


@pytest.fixture(scope="session")
def promtool():
    return shutil.which("promtool") or _skip_or_fail("promtool (Debian: prometheus)")


@pytest.fixture(scope="session")
def alertmanager():
    program = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")
    return program or _skip_or_fail("Alertmanager (Debian: prometheus-alertmanager)")


@pytest.fixture(scope="session")
def systemd_analyze():
    return shutil.which("systemd-analyze") or _skip_or_fail("systemd-analyze (Debian: systemd)")


@pytest.fixture(scope="session")
def clock_shim(tmp_path_factory):
    compiler = shutil.which("cc") or _skip_or_fail("a C compiler (Debian: gcc)")
    library = tmp_path_factory.mktemp("shim") / "stepped_clock.so"
    source = Path(__file__).parent / "support" / "stepped_clock.c"
    subprocess.run([compiler, "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium") or _skip_or_fail("Chromium (Debian: chromium)")


@pytest.fixture(scope="session")
def browser(chromium):
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page


@pytest.fixture(scope="session")
def postgresql_programs():
    initdb = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    return Path(initdb or _skip_or_fail("PostgreSQL (Debian: postgresql)")).resolve().parent


@pytest.fixture
def orthanc(tmp_path):
    if not (shutil.which("Orthanc") and DICOMWEB_PLUGIN.exists()):
        _skip_or_fail("Orthanc (Debian: orthanc and orthanc-dicomweb)")
    return Orthanc(tmp_path / "orthanc")


@pytest.fixture(scope="session")
def settings():
    return load_settings()


@pytest.fixture(scope="session")
def models():
    return load_models(None)


@pytest.fixture(scope="session")
def postgres(postgresql_programs):
    with Postgres(postgresql_programs).run_server() as server:
        yield server


@pytest.fixture(scope="session")
def cluster():
    """The address of a Dask scheduler, and the process of its one worker."""
    with (
        run_dask_scheduler(find_free_port()) as (address, run_worker),
        run_worker("--no-nanny") as process,
    ):
        yield address, process


@pytest.fixture(params=["local", "distributed"])
def backend(request):
    """SQLite with local workers, and PostgreSQL with Dask."""
    if request.param == "local":
        return LOCAL_BACKEND
    url = request.getfixturevalue("postgres").create_database()
    address, worker = request.getfixturevalue("cluster")
    return Backend({"storage__database_url": url, "cluster__address": address}, worker)


@pytest.fixture
def serve_locally(tmp_path):
    """Like `serve`, for a test that is independent of the backend or configures its own."""
    yield from _yield_service_factory(tmp_path, LOCAL_BACKEND)


@pytest.fixture
def serve(tmp_path, backend):
    """A function that starts a service. A second call restarts it on the same data directory."""
    yield from _yield_service_factory(tmp_path, backend)


def _yield_service_factory(directory, backend):
    services = []

    def start_service(config=None, **overrides):
        services.append(RunningService(directory, overrides, config, backend))
        return services[-1]

    yield start_service
    for service in services:
        service.kill()


@pytest.fixture(scope="session")
def readers():
    with WorkerPool(1, 60) as pool:
        yield pool


@pytest.fixture
def start_service(tmp_path, readers):
    """Starts a `SteppedService`. Keyword arguments are sections of the settings."""
    services = []

    def start(**sections):
        storage = {"data_dir": tmp_path / "data", "min_free_mb": 1} | sections.pop("storage", {})
        arrays = {name: value for name, value in sections.items() if isinstance(value, list)}
        (config := tmp_path / "stepped.toml").write_text(tomlkit.dumps(arrays))
        tables = {name: value for name, value in sections.items() if name not in arrays}
        settings = load_settings(config, {"storage": storage, **tables})
        services.append(SteppedService(settings, FakeTime(), readers))
        return services[-1]

    yield start
    for service in services:
        service.close()


@pytest.fixture
def open_api(start_service):
    """A function that returns an HTTP client of a `SteppedService`."""
    with ExitStack() as stack:

        def open_client(service):
            url = stack.enter_context(serve_http(service))
            return stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))

        yield open_client


@pytest.fixture
def open_dashboard(start_service, browser):
    """A function that returns a Chromium page whose base URL is that of a `SteppedService`."""
    with ExitStack() as stack:

        def open_service_page(service, **options):
            url = stack.enter_context(serve_http(service))
            return stack.enter_context(open_page(browser, base_url=url, **options))

        yield open_service_page


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield (receiver := Webhook())
    receiver.stop()


@pytest.fixture
def archive():
    yield (peer := Archive())
    peer.stop()


@pytest.fixture
def mail_server():
    yield (receiver := MailServer())
    receiver.stop()


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 32 MB, at the data directory of `serve`."""
    (directory := tmp_path / "data").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=32m,mode=700", "tmpfs", directory]
    if subprocess.run(mount, capture_output=True).returncode:
        _skip_or_fail("the right to mount a tmpfs")
    yield directory
    subprocess.run(["umount", "--lazy", directory], check=True)
