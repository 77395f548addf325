"""Findings about unreadable files and missing images."""

from collections import Counter
from collections.abc import Iterator

from scanwarden.analysis.common_definitions import UNREADABLE, create_incomplete_finding
from scanwarden.imaging.completeness import Grid
from scanwarden.imaging.stack import Stack, UnreadableFile
from scanwarden.imaging.stated_counts import SliceCounts
from scanwarden.schemas.report import Finding

_MAX_CAUSES = 5


def report_unreadable_files(files: list[UnreadableFile]) -> Iterator[Finding]:
    """Yield `input.unreadable` for each of the most frequent causes."""
    # Paths stay out of the message: directories are often named after patients.
    for cause, count in Counter(file.cause for file in files).most_common(_MAX_CAUSES):
        subject = (
            "One file cannot be used:" if count == 1 else f"{count} files cannot be used. Each:"
        )
        yield UNREADABLE.create(f"{subject} {cause}.")


def report_gaps(stack: Stack, grid: Grid) -> Iterator[Finding]:
    """Yield `series.incomplete` for missing slices and for missing frames."""
    slice_count = len(stack.slices)
    if grid.missing_slices:
        yield create_incomplete_finding(
            f"The stack has a gap: it lacks {grid.missing_slices} of "
            f"{slice_count + grid.missing_slices} slices, at {grid.spacing_mm:.3g} mm spacing."
        )
    repeated_count = sum(len(item.images) > 1 for item in stack.slices)
    if grid.frames_per_slice == 2 and 2 * repeated_count < slice_count:
        yield create_incomplete_finding(
            f"{repeated_count} of {slice_count} slices have a second, different image: either they "
            "were repeated, or the rest of a second volume is missing."
        )
    elif grid.missing_frames:
        unit = "phases" if stack.is_cine else "time points"
        yield create_incomplete_finding(
            f"The stack lacks {grid.missing_frames} of the images that {slice_count} slices of "
            f"{grid.frames_per_slice} {unit} need."
        )


def report_missing_ends(counts: SliceCounts | None) -> Iterator[Finding]:
    """Yield `series.incomplete` if a stack that is not an excerpt stops short of its count."""
    if counts and counts.is_short and not counts.is_excerpt:
        yield create_incomplete_finding(
            f"The stack stops short: it spans {counts.spanned} of the {counts.stated} slices that "
            "its header states."
        )
