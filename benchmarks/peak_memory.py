"""The time and memory that a command takes."""

import subprocess
import time
from pathlib import Path

import psutil


def read_peak_memory_gb(pid="self"):
    """Return the peak RSS of the process `pid`. ru_maxrss would include that of its parent."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1e6


def measure_command(*command):
    """Return the time and peak RSS of `command`, without its workers, as two table cells."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    assert process.returncode == 0, command
    return f"{time.perf_counter() - start:.1f} s | {peak / 1e9:.2f} GB"
