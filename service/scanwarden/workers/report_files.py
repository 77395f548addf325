"""Writes the files that go with a report."""

from collections.abc import Callable, Iterator
from errno import EDQUOT, ENOSPC
from functools import partial
from pathlib import Path

from scanwarden.analysis.common_definitions import FAILED, OUTPUT_UNAVAILABLE
from scanwarden.errors import DiskFullError, InputError
from scanwarden.imaging.stack import Stack
from scanwarden.inputs.discovery import Scan
from scanwarden.ml.threads import start_in_thread
from scanwarden.outputs.sr import encode_sr
from scanwarden.pipeline.run import Analysis
from scanwarden.schemas.report import FACE_MARKER, Report
from scanwarden.utils.filesystem import write_durably
from scanwarden.utils.logs import log


def write_report_files(
    analysis: Analysis, scan: Scan, output_directory: Path, previous_sr: Path | None = None
) -> Report:
    """Write the report's files, and return the report with their paths.

    A failed write becomes a finding. A full disk raises `DiskFullError`, so the job is retried.
    """
    report, files, findings = analysis.report, {}, []
    encoders = _list_encoders(analysis, scan, previous_sr)
    for name, suffix, content in [(n, s, start_in_thread(encode)) for n, s, encode in encoders]:
        path = output_directory / f"{report.id}.{name}.{suffix}"
        try:
            write_durably(path, content.result())
        except InputError as error:
            cause = str(error)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in (ENOSPC, EDQUOT):
                raise DiskFullError(f"The disk of {output_directory} is full.") from None
            log.error("output_failed", report=report.id, file=name, error=error)
            cause = getattr(error, "strerror", None) or type(error).__name__
        else:
            files[name] = str(path)
            continue
        message = f"The report's {name} file was not written: {cause}."
        findings.append(OUTPUT_UNAVAILABLE.create(message))
    return report.model_copy(update={"files": files, "findings": (*report.findings, *findings)})


def _list_encoders(
    analysis: Analysis, scan: Scan, previous_sr: Path | None
) -> Iterator[tuple[str, str, Callable[[], bytes]]]:
    # A failed analysis is repeated, so it sends nothing to a PACS.
    is_finished = all(finding.code != FAILED.code for finding in analysis.report.findings)
    if is_finished and isinstance(scan, Stack) and _has_dicom_object(scan):
        yield "sr", "dcm", partial(encode_sr, analysis.report, scan, previous_sr)
    for name, artifact in analysis.result.artifacts.items():
        suffix = FACE_MARKER + artifact.suffix if artifact.may_show_face else artifact.suffix
        yield name, suffix, partial(artifact.encode, artifact.content)


def _has_dicom_object(stack: Stack) -> bool:
    return any(member.sop_class or member.series_uid for member in stack.members)
