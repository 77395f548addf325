"""Loads the site baselines and observation histories that apply to a scan."""

from collections.abc import Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from scanwarden.analysis.protocol.rules import AcquisitionProtocol
from scanwarden.analysis.site import BaselineModel, Site
from scanwarden.checks.exam_protocols import normalize_name
from scanwarden.imaging.stack import Stack
from scanwarden.schemas.baseline import BaselineKind, VersionState
from scanwarden.schemas.report import Route
from scanwarden.storage import baselines
from scanwarden.storage.data_directory import DataDirectory
from scanwarden.storage.scan_history import load_history
from scanwarden.storage.tables import BaselineRow, BaselineVersionRow


def get_protocol_name(stack: Stack) -> str:
    """Return the series description of `stack`, with case and whitespace normalized."""
    return normalize_name(stack.description)


def build_baseline_model(
    data: DataDirectory, baseline: BaselineRow, version: BaselineVersionRow
) -> BaselineModel:
    """Return the `BaselineModel` that locates the files of `version` of `baseline`."""
    name = f"{baseline.id}-v{version.number}"
    return BaselineModel(
        kind=baseline.kind,
        scanner=baseline.scanner,
        route=Route(baseline.route),
        name=name,
        directory=data.baselines / name,
        is_approved=version.state is VersionState.ACTIVE,
        exam=baseline.exam,
    )


def load_site(
    session: Session,
    data: DataDirectory,
    protocols: Sequence[AcquisitionProtocol],
    scanner: str | None,
    stack: Stack,
    supersedes: str | None,
) -> Site:
    """Return the `Site` for analyzing `stack`, without the observation of report `supersedes`."""
    if scanner is None:
        return Site(protocols=protocols)
    is_own = (BaselineRow.scanner == scanner) & (BaselineRow.protocol == get_protocol_name(stack))
    is_scanner_kind = BaselineRow.kind == BaselineKind.SCANNER
    own, histories = baselines.find_versions_in_use(session, is_own), {}
    others: dict[BaselineRow, BaselineVersionRow] = {}
    for row in session.scalars(select(BaselineRow).where(is_own, is_scanner_kind)).all():
        histories[Route(row.route)] = load_history(session, row.id, own.get(row), supersedes)
        if row in own:
            is_other = (BaselineRow.scanner != scanner) & (BaselineRow.route == row.route)
            others |= baselines.find_versions_in_use(session, is_scanner_kind, is_other)
    return Site(
        protocols=protocols,
        baselines=[build_baseline_model(data, *pair) for pair in own.items()],
        histories=histories,
        other_scanners=[build_baseline_model(data, *pair) for pair in others.items()],
    )
