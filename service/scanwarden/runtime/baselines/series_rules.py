"""Reads and writes the versions of one series' protocol baseline."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.rules import AcquisitionProtocol, Rule
from scanwarden.checks.protocol_files import load_protocol
from scanwarden.errors import BaselineError
from scanwarden.runtime.baselines.site import build_baseline_model
from scanwarden.schemas.baseline import BaselineKind, VersionScans, VersionState
from scanwarden.storage import baselines
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.tables import BaselineRow, BaselineVersionRow
from scanwarden.training.protocol_baselines import create_empty_protocol, save_protocol

type BaselineVersion = tuple[BaselineRow, BaselineVersionRow]

_USABLE_STATES = (VersionState.ACTIVE, VersionState.PROPOSED)


def load_version(data: DataDirectory, pair: BaselineVersion) -> AcquisitionProtocol:
    """Return the protocol of a fitted version."""
    return _load_file(build_baseline_model(data, *pair).path, pair[1].model_version)


def select_version_in_use(pairs: Iterable[BaselineVersion], exam: str) -> BaselineVersion | None:
    """Return which of a series name's versions applies to `exam`, as `check_protocols` chooses."""
    return max(
        (
            (row, version)
            for row, version in pairs
            if row.exam in (exam, "") and row.kind is BaselineKind.PROTOCOL
        ),
        key=lambda pair: (pair[1].state is VersionState.ACTIVE, pair[0].exam, pair[1].number),
        default=None,
    )


def load_usable_versions(
    session: Session, rows: Collection[BaselineRow]
) -> defaultdict[str, list[BaselineVersion]]:
    """Return by series name, oldest first, the versions that may apply to one scanner's `rows`."""
    query = select(BaselineRow, BaselineVersionRow).join(BaselineVersionRow)
    query = query.where(
        BaselineRow.scanner.in_({row.scanner for row in rows}),
        BaselineRow.protocol.in_({row.protocol for row in rows}),
        BaselineRow.exam.in_({"", *(row.exam for row in rows)}),
    )
    by_name = defaultdict(list)
    for baseline, version in session.execute(query.order_by(BaselineVersionRow.number)):
        if version.state in _USABLE_STATES:
            by_name[baseline.protocol].append((baseline, version))
    return by_name


def find_version_in_use(session: Session, baseline: BaselineRow) -> BaselineVersion | None:
    """Return the version that checks the scans of `baseline`, which may be of release 0.1.0."""
    pairs = load_usable_versions(session, [baseline])[baseline.protocol]
    return select_version_in_use(pairs, baseline.exam)


def add_rules_version(
    session: Session,
    data: DataDirectory,
    baseline: BaselineRow,
    rules: Mapping[str, Rule],
    *,
    is_approved: bool,
    report_ids: Sequence[str] = (),
) -> None:
    """Add a version of `baseline` with `rules`, and withdraw the proposals that it replaces."""
    versions = baselines.list_versions(session, baseline.id)
    protocol = _create_template(session, data, baseline).model_copy(update={"parameters": rules})
    used = tuple(report_ids)
    if not is_approved and (previous := find_version_in_use(session, baseline)):
        used = VersionScans.model_validate_json(previous[1].scans).used + used
    for version in versions:
        if version.state is VersionState.PROPOSED:
            version.state = VersionState.WITHDRAWN
    version = BaselineVersionRow(
        baseline_id=baseline.id,
        number=len(versions) + 1,
        state=VersionState.PROPOSED,
        created_at=time.time(),
        scans=VersionScans(used=used, left_out={}).model_dump_json(),
        last_report=0,
    )
    model = build_baseline_model(data, baseline, version)
    version.model_version, _, version.summary = save_protocol(model, protocol, "Set by a reviewer.")
    session.add(version)
    if is_approved:
        baselines.activate_version(session, version)


def _create_template(
    session: Session, data: DataDirectory, baseline: BaselineRow
) -> AcquisitionProtocol:
    """Return a protocol with the name and the conditions of `baseline`."""
    if (pair := find_version_in_use(session, baseline)) and pair[0] is baseline:
        return load_version(data, pair)
    if observations := baselines.list_observations(session, baseline.id):
        return create_empty_protocol([item.parameters for *_, item in observations])
    raise BaselineError(f"No scan of the series {baseline.protocol} is stored. Send one first.")


@lru_cache(maxsize=1024)
def _load_file(path: Path, _digest: str | None) -> AcquisitionProtocol:
    """A transaction that is rolled back frees `path` for other contents, with another digest."""
    return load_protocol(path)
