"""Reports the files that may hold a scan in a format that is not read."""

from scanwarden.analysis.common_definitions import UNRECOGNIZED
from scanwarden.analysis.results import StageResult
from scanwarden.inputs.unread import UnrecognizedStack

UNRECOGNIZED_REASON = "It was not read."


def check_unrecognized(stack: UnrecognizedStack) -> StageResult:
    """Return `input.unrecognized` with the cause. The files are not opened."""
    count = len(stack.damaged)
    subject = "One file was not read:" if count == 1 else f"{count} files were not read. Each:"
    return StageResult(findings=[UNRECOGNIZED.create(f"{subject} {stack.damaged[0].cause}.")])
