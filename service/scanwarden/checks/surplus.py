"""Reports the objects of a series that are not part of its stack."""

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.results import StageResult
from scanwarden.checks.definitions import DUPLICATES, NON_IMAGES


def check_surplus(context: ScanContext) -> StageResult:
    """Report duplicate images, and objects without pixels."""
    if not (stack := context.stack):
        return StageResult()
    groups = (
        (DUPLICATES, stack.duplicates, "Duplicate or repeated images"),
        (NON_IMAGES, stack.non_images, "Objects in the series that are not images"),
    )
    return StageResult(
        findings=[
            definition.create(f"{subject} were set aside ({len(paths)}).")
            for definition, paths, subject in groups
            if paths
        ]
    )
