"""Operator actions on a baseline. Each takes effect from the next scan."""

from collections.abc import Collection, Sequence

from sqlalchemy.orm import Session

from scanwarden.checks.protocol_files import load_protocol
from scanwarden.checks.scanner_baseline import ScannerBaseline
from scanwarden.errors import BaselineError
from scanwarden.ml.population import MIN_SUBJECTS
from scanwarden.pipeline.registry import TRAINABLE_ANALYZERS
from scanwarden.runtime.baselines.drift_events import accept_if_refitted, create_action
from scanwarden.runtime.baselines.site import build_baseline_model
from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.schemas.review import UNNAMED_USER
from scanwarden.storage import baselines
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.tables import BaselineRow, BaselineVersionRow


def approve_version(
    session: Session,
    data: DataDirectory,
    baseline: BaselineRow,
    number: int | None,
    user: str = UNNAMED_USER,
) -> None:
    """Activate version `number`, or if it is None the last version, which must be a proposal."""
    versions = baselines.list_versions(session, baseline.id)
    if not versions:
        raise BaselineError("This baseline has no version yet.")
    version = versions[-1] if number is None else _get_version(versions, number)
    if version.model_version is None or not (number or version.state is VersionState.PROPOSED):
        raise BaselineError(f"Version {version.number} is {version.state}, not a proposal.")
    if version.state is VersionState.PROPOSED and baselines.has_rejected_scan(session, version):
        raise BaselineError(
            f"Version {version.number} has a scan that was since rejected. Refit it."
        )
    if version.state is not VersionState.ACTIVE:
        _validate_and_activate(session, data, baseline, version)
        baselines.record_action(session, version, "approve", user)
        comment = f"Version {version.number} of the baseline was fitted on it, and approved."
        accept_if_refitted(session, version, create_action(data, user, comment))


def refit_baseline(
    session: Session,
    baseline: BaselineRow,
    exclude: Collection[str],
    last: int | None,
    user: str = UNNAMED_USER,
) -> None:
    """Queue a fit on the `last` scans (all if None), omitting the report ids in `exclude`."""
    if baselines.find_latest_version(session, baseline.id, VersionState.FITTING):
        raise BaselineError("This baseline is being fitted already.")
    baselines.exclude_scans(session, baseline.id, exclude)
    scans = baselines.list_final_scans(session, baseline.id)
    scans = baselines.sort_by_acquisition(scans)[-last:] if last else scans
    if (count := baselines.count_usable_studies(scans)) < MIN_SUBJECTS:
        raise BaselineError(f"A fit needs {MIN_SUBJECTS} usable studies, and there are {count}.")
    version = baselines.add_version(session, baseline.id, scans)
    baselines.record_action(session, version, "refit", user)


def roll_back_version(
    session: Session,
    data: DataDirectory,
    baseline: BaselineRow,
    number: int | None = None,
    user: str = UNNAMED_USER,
) -> None:
    """Withdraw the version in use, and reactivate the previously approved one, if any.

    `number` names the version that the caller saw in use, so a repeated request has no effect.
    """
    versions = baselines.list_versions(session, baseline.id)
    if number is not None and _get_version(versions, number).state is VersionState.WITHDRAWN:
        return
    if (active := baselines.find_version_in_use(session, baseline)) is None:
        raise BaselineError("No version of this baseline is in use.")
    if number not in (None, active.number):
        raise BaselineError(f"Version {active.number} is in use, not version {number}.")
    active.state = VersionState.WITHDRAWN
    if earlier := [version for version in versions if version.state is VersionState.REPLACED]:
        _validate_and_activate(
            session, data, baseline, max(earlier, key=lambda v: v.approved_at or 0)
        )
    baselines.record_action(session, active, "rollback", user)


def restore_version(
    session: Session,
    data: DataDirectory,
    baseline: BaselineRow,
    number: int | None,
    user: str = UNNAMED_USER,
) -> None:
    """Undo the rollback of version `number`, or if it is None the latest rollback."""
    versions = baselines.list_versions(session, baseline.id)
    if number is None and (number := baselines.find_last_rollback(session, baseline.id)) is None:
        raise BaselineError("No version of this baseline is withdrawn by a recorded rollback.")
    version = _get_version(versions, number)
    if version.state in (VersionState.ACTIVE, VersionState.PROPOSED):
        return
    if version.state is not VersionState.WITHDRAWN:
        raise BaselineError(f"Version {number} is {version.state}, not withdrawn.")
    if version.approved_at:
        _validate_and_activate(session, data, baseline, version)
    else:
        version.state = VersionState.PROPOSED
    baselines.record_action(session, version, "restore", user)


def _get_version(versions: Sequence[BaselineVersionRow], number: int) -> BaselineVersionRow:
    if not 1 <= number <= len(versions):
        raise BaselineError(f"This baseline has versions 1 to {len(versions)}, not {number}.")
    return versions[number - 1]


def _validate_and_activate(
    session: Session, data: DataDirectory, baseline: BaselineRow, version: BaselineVersionRow
) -> None:
    # Load the model, so that a damaged one raises before it becomes active.
    model = build_baseline_model(data, baseline, version)
    match baseline.kind:
        case BaselineKind.POPULATION:
            TRAINABLE_ANALYZERS[model.route].load_reference(model.path)
        case BaselineKind.PROTOCOL:
            load_protocol(model.path)
        case BaselineKind.SCANNER:
            ScannerBaseline.load(model.path)
    baselines.activate_version(session, version)
