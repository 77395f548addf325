"""Reads the headers of DICOM files in worker processes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from itertools import batched, chain, islice, tee
from pathlib import Path

from pydicom.uid import MediaStorageDirectoryStorage

from scanwarden.errors import WorkerLostError
from scanwarden.imaging.instance import Instance
from scanwarden.imaging.reading import read_instance
from scanwarden.inputs.entries import FileEntry, FileKind
from scanwarden.inputs.walking import WalkedFile
from scanwarden.inputs.workspace import Workspace
from scanwarden.utils.sequences import prefetch_jobs

# An object of a study, or any other file.
type Member = Instance | FileEntry
_FILES_PER_JOB = 32
# Limits the files that are buffered while the next DICOM file is searched for.
_FILES_PER_CHUNK = 16_384


def read_members(
    files: Iterable[WalkedFile], executor: Executor, workspace: Workspace
) -> Iterator[tuple[WalkedFile, Iterable[Member]]]:
    """Yield each of `files` with its members, which must be consumed before the next file."""
    remaining = iter(files)
    while first := next(remaining, None):
        chunk, lookahead = tee(chain([first], islice(remaining, _FILES_PER_CHUNK)))
        paths = (str(e.path) for f in lookahead for e in f.entries if e.kind is FileKind.DICOM)
        instances = read_instances(paths, Path(), executor)
        for file in chunk:
            yield file, file.entries and _replace_entries(file.entries, instances, workspace)


def _replace_entries(
    entries: Iterable[FileEntry], instances: Iterator[Instance], workspace: Workspace
) -> Iterator[Member]:
    for entry in entries:
        if entry.kind is not FileKind.DICOM:
            yield entry
            continue
        instance = next(instances)
        if instance.is_our_output or instance.sop_class == MediaStorageDirectoryStorage:
            yield FileEntry(entry.path, FileKind.HOUSEKEEPING)
        elif instance.damage and not (instance.series_uid or instance.study_uid):
            yield FileEntry(entry.path, FileKind.UNREADABLE, instance.damage)
        elif instance.uid == instance.path:  # an extracted file's path is temporary
            yield instance.model_copy(update={"uid": workspace.get_display_path(instance.path)})
        else:
            yield instance


def read_instances[T = Instance](
    paths: Iterable[str],
    root: Path,
    executor: Executor,
    read: Callable[[str, Path], T] = read_instance,  # type: ignore[assignment]
    files_per_job: int = _FILES_PER_JOB,
) -> Iterator[T | Instance]:
    """Read the headers at `paths` in worker processes, which isolate a crash of the parser."""

    def submit_batch(batch: Sequence[str]) -> Future[list[T]]:
        return executor.submit(_read_batch, read, batch, root)

    for batch, job in prefetch_jobs(submit_batch, batched(paths, files_per_job, strict=False)):
        try:
            yield from job.result()
        except WorkerLostError as error:
            if len(batch) == 1:
                yield Instance(path=batch[0], uid=batch[0], damage=str(error))
            else:
                for path in batch:
                    yield from read_instances([path], root, executor, read)


def _read_batch[T](read: Callable[[str, Path], T], paths: Sequence[str], root: Path) -> list[T]:
    return [read(path, root) for path in paths]
