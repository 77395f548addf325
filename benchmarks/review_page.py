"""How fast index.html and the letters are written and opened, with 500 and 5,000 scans.

    python -m benchmarks.review_page QC

QC is an output directory of `screen`. Its reports are copied, with new labels and with 5% noise on
each measurement, into a trial of 20 sites and two visits. A tenth of the scans have a decision.
"""

import argparse
import random
import shutil
import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path

from playwright.sync_api import sync_playwright

from scanwarden.outputs.trial_pages.writing import write_trial_pages
from scanwarden.schemas.report import Report
from tests.support.trial_reports import build_decision_row, write_decisions

SCAN_COUNTS, SITE_COUNT, REPEAT_COUNT = (500, 5000), 20, 3
WAIT_FOR_PAINT = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def copy_reports(originals, count):
    rng = random.Random(0)
    for index in range(count):
        report = originals[index % len(originals)]
        measurements = {
            name: item.model_copy(update={"value": float(f"{item.value * rng.gauss(1, 0.05):.4g}")})
            for name, item in report.measurements.items()
            if item.value is not None
        }
        yield report.model_copy(
            update={
                "id": f"{index:032x}",
                "subject": f"{index // 2:05}",
                "visit": ("baseline", "month6")[index % 2],
                "site": f"site-{rng.randrange(SITE_COUNT):02}",
                "measurements": report.measurements | measurements,
            }
        )


def measure_writing(reports, directory):
    """Return the CPU seconds and the peak of allocated megabytes."""
    rows = (build_decision_row(report, "accepted") for report in reports[::10])
    write_decisions(directory / "decisions.csv", *rows)
    tracemalloc.start()
    write_trial_pages(reports, [], directory)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.process_time()
    write_trial_pages(reports, [], directory)
    return time.process_time() - start, peak_bytes / 1e6


def measure_page(browser, path):
    """Return the wall and main-thread CPU seconds of each action, and the heap in megabytes."""
    with browser.new_context() as context:
        page = context.new_page()
        session = context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def read_metric(name):
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == name)

        def measure_action(action, cpu_start):
            start = time.perf_counter()
            action()
            page.evaluate(WAIT_FOR_PAINT)
            return time.perf_counter() - start, read_metric("TaskDuration") - cpu_start

        values = [*measure_action(lambda: page.goto(path.as_uri()), 0)]
        assert page.locator("#scans tbody tr").count() == 100
        session.send("HeapProfiler.collectGarbage")
        heap_megabytes = read_metric("JSHeapUsedSize") / 1e6
        page.keyboard.press("j")
        for action in (lambda: page.keyboard.press("r"), lambda: page.click("#measures-tab")):
            values += measure_action(action, read_metric("TaskDuration"))
        return [*values, heap_megabytes]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("qc", type=Path)
    paths = sorted((parser.parse_args().qc / "reports").glob("*.json"))
    originals = [Report.model_validate_json(path.read_bytes()) for path in paths]
    print("| Scans | Writing, CPU | Peak | index.html | Open | Decide | Distributions | Heap |")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for count in SCAN_COUNTS:
            with tempfile.TemporaryDirectory() as directory:
                seconds, peak = measure_writing([*copy_reports(originals, count)], Path(directory))
                path = Path(directory, "index.html")
                runs = [measure_page(browser, path) for _ in range(REPEAT_COUNT)]
                *times, heap = map(statistics.median, zip(*runs, strict=True))
                cells = [f"{times[i]:.2f} s ({times[i + 1]:.2f} CPU)" for i in (0, 2, 4)]
                print(
                    f"| {count:,} | {seconds:.2f} s | {peak:.0f} MB | "
                    f"{path.stat().st_size / 1e6:.1f} MB | {' | '.join(cells)} | {heap:.0f} MB |"
                )


if __name__ == "__main__":
    main()
