"""From DICOM files to a volume, beside dicom2nifti.

python -m benchmarks.conversion_speed
"""

from dicom2nifti.convert_dicom import dicom_array_to_nifti
from pydicom import dcmread

from benchmarks.corpus import get_corpus_directory
from benchmarks.timing import measure_median_seconds
from scanwarden.imaging.completeness import find_grid
from scanwarden.imaging.conversion import convert_volume
from tests.support.dicom import discover_scans

DICOM = get_corpus_directory() / "dicom"


def print_conversion(directory):
    def convert_with_scanwarden():
        (stack,) = discover_scans(directory)
        convert_volume(stack, find_grid(stack))

    def convert_with_dicom2nifti():
        dicom_array_to_nifti([dcmread(path) for path in directory.iterdir()], None, False)

    print_ratio(
        f"Files to volume, {directory.name}, against dicom2nifti",
        measure_median_seconds(convert_with_scanwarden, 5),
        measure_median_seconds(convert_with_dicom2nifti, 5),
    )


def print_ratio(name, own_seconds, peer_seconds):
    print(
        f"| {name} | {own_seconds:.3f} | {peer_seconds:.2f} | {peer_seconds / own_seconds:.1f} |",
        flush=True,
    )


def main():
    heads = [DICOM / "siemens_t1-mprage-prisma_1", DICOM / "philips_t1-mprage-elition_1"]
    print("| Step | scanwarden | Peer | Ratio |")
    for head in heads:
        print_conversion(head)


if __name__ == "__main__":
    main()
