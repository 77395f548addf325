"""Run `scanwarden` commands as separate processes, without importing its libraries each time."""

import multiprocessing
import os
import subprocess
import sys
from pathlib import Path

from scanwarden.cli.app import app

SCANWARDEN = str(Path(sys.executable).with_name("scanwarden"))
_LOADER_PATHS = {key: os.environ.get(key) for key in ("LD_PRELOAD", "PYTHONPATH")}
_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(
    [
        __name__,
        "scanwarden.web.server",
        "scanwarden.batch.screening",
        "scanwarden.cli.client",
        "scipy.ndimage",
        "scipy.spatial",
        "scipy.special",
        "scipy.fft",
    ]
)


class _ForkedCommand:
    """A command in a fork of a process that has imported scanwarden, with the API of `Popen`."""

    def __init__(self, arguments, environment, directory, stdout_path, stderr_path):
        self._process = _FORK_SERVER.Process(
            target=_run_command, args=(arguments, environment, directory, stdout_path, stderr_path)
        )
        self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            self.kill()
            raise subprocess.TimeoutExpired(SCANWARDEN, timeout)
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)


def _run_command(arguments, environment, directory, stdout_path, stderr_path):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(directory)
    for descriptor, path in ((1, stdout_path), (2, stderr_path)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    app(arguments, prog_name="scanwarden")


def start_command(arguments, stdout_path, stderr_path, env=None, cwd=None):
    """Start `scanwarden` with `arguments`, appending its output to two files.

    A fork saves 2 s of imports. Benchmarks, and tests that load other code, run the program.
    """
    arguments, environment = list(map(str, arguments)), dict(env or os.environ)
    with stdout_path.open("a") as stdout, stderr_path.open("a") as stderr:
        has_other_code = any(environment.get(key) != value for key, value in _LOADER_PATHS.items())
        if has_other_code or "PYTEST_CURRENT_TEST" not in os.environ:
            command = [SCANWARDEN, *arguments]
            return subprocess.Popen(command, stdout=stdout, stderr=stderr, env=env, cwd=cwd)
    return _ForkedCommand(
        arguments, environment, Path(cwd or ".").resolve(), stdout_path, stderr_path
    )
