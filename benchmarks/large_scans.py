"""What ten times the frames, or the bytes, cost in the service. The scans are SYNTHETIC.

    python -m benchmarks.large_scans

Needs Debian's dcmtk. The cines repeat a real one's phases; the large objects are noise.
"""

import tempfile
from pathlib import Path

import numpy as np
from pydicom import dcmread, uid

from benchmarks.corpus import get_corpus_directory
from benchmarks.peak_memory import read_peak_memory_gb
from benchmarks.serving import get_service_processes, run_ready_service, send_and_wait_for_report
from tests.support.dicom import build_enhanced_object, build_image, save_datasets

SLICE_COUNT = 40


def write_cine(frame_count, directory):
    """Write ten slices of a real cine, with its phases repeated to `frame_count` images."""
    files = (get_corpus_directory() / "dicom" / "ge_cine-sax_SCD0000101").iterdir()
    images = sorted(map(dcmread, files), key=lambda x: (x.SliceLocation, x.TriggerTime))
    source_phase_count, phase_count, paths = images[0].CardiacNumberOfImages, frame_count // 10, []
    for index in range(frame_count):
        slice_index, phase = divmod(index, phase_count)
        item = images[
            (1 + slice_index) * source_phase_count + phase * source_phase_count // phase_count
        ]
        item.SOPInstanceUID, item.CardiacNumberOfImages = uid.generate_uid(), phase_count
        item.TriggerTime = round(900 * phase / phase_count, 2)
        item.save_as(path := directory / f"{index}.dcm")
        paths.append(path)
    return paths


def write_enhanced_object(megabytes, directory):
    """Write one fMRI-like enhanced object of about `megabytes`."""
    pixels = np.random.default_rng(0).integers(0, 1000, (256, 256))
    count = round(megabytes * 1e6 / (2 * pixels.size) / SLICE_COUNT)
    attributes = {"ScanningSequence": "EP", "SliceThickness": 3}
    volume = [
        build_image(pixels, ImagePositionPatient=[0, 0, 3 * k], **attributes)
        for k in range(SLICE_COUNT)
    ]
    return save_datasets([build_enhanced_object(volume * count)], directory)


def main():
    print(
        "| Scan | Verdict | Sending | From then to the report | Service's peak | A worker's peak |"
    )
    writers = {"cine": write_cine, "enhanced": write_enhanced_object}
    for name, size in (("cine", 300), ("cine", 3000), ("enhanced", 100), ("enhanced", 1000)):
        with (
            tempfile.TemporaryDirectory() as directory,
            run_ready_service(Path(directory)) as service,
        ):
            report, *times = send_and_wait_for_report(
                service, writers[name](size, Path(tempfile.mkdtemp(dir=directory)))
            )
            main_process, children = get_service_processes(service)
            cells = (
                *times,
                read_peak_memory_gb(main_process.pid),
                max(read_peak_memory_gb(child.pid) for child in children),
            )
            text = " | ".join(f"{x:.2f}" for x in cells)
            print(f"| {name} {size} | {report['verdict']} | {text} |", flush=True)


if __name__ == "__main__":
    main()
