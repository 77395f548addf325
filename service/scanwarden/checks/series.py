"""Describes a scan by the attributes that protocol rules can test."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from scanwarden.analysis.context import ScanContext
from scanwarden.analysis.protocol.equivalents import (
    matches_sidecar_text,
    read_stack_equivalents,
    read_volume_equivalents,
)
from scanwarden.analysis.protocol.parameters import LABEL_PARAMETERS, PARAMETERS
from scanwarden.analysis.protocol.rules import Rule, get_parameter_definition
from scanwarden.analysis.protocol.setups import Setup, read_stack_setups
from scanwarden.analysis.protocol.volume_setups import read_volume_setup
from scanwarden.analysis.routing import explain_non_acquisition
from scanwarden.errors import InputError
from scanwarden.imaging.completeness import is_localizer
from scanwarden.imaging.header import Header
from scanwarden.imaging.nifti import NiftiScan
from scanwarden.imaging.reading import read_acquisition_time
from scanwarden.imaging.stack import is_mr_image
from scanwarden.schemas.baseline import BaselineObservation
from scanwarden.schemas.report import Route, Setting
from scanwarden.schemas.trial_labels import NO_LABELS, TrialLabels, normalize_label


@dataclass(frozen=True, kw_only=True)
class Series:
    """The attributes of a series that protocol rules can test."""

    setups: Sequence[Setup]  # that of the first image comes first
    route: Route
    is_derived: bool
    is_localizer: bool = False
    # False if it has a gap already, or is only one of the planes that a protocol counts.
    may_stop_short: bool = True
    stored_size: tuple[int, int] | None = None  # of a mosaic, that of all its tiles
    labels: TrialLabels = NO_LABELS
    is_converted: bool = False  # its header is a sidecar
    # By key: a second value that satisfies a rule, so that DICOM and its conversion agree.
    equivalents: Mapping[str, Setting] = field(default_factory=dict)

    @property
    def parameters(self) -> Mapping[str, Setting]:
        """The parameters of the first image."""
        return self.setups[0].parameters

    @property
    def header(self) -> Header:
        """The header of the first image."""
        return self.setups[0].header

    @property
    def observation(self) -> BaselineObservation:
        """The acquisition time and the parameters that all images share, for a baseline."""
        constant = {k: v for k, v in self.parameters.items() if len(self.count_values(k)) == 1}
        return BaselineObservation(acquired=read_acquisition_time(self.header), parameters=constant)

    def get_parameter(self, key: str) -> Setting | None:
        """Return the first image's value of a parameter or DICOM keyword, or None if absent."""
        return self._get_value(self.setups[0], key)

    def count_values(self, key: str, *, is_first_only: bool = False) -> Counter[Setting]:
        """Return the number of images with each value of a parameter or DICOM keyword."""
        counts = Counter[Setting]()
        for setup in self.setups[: 1 if is_first_only else None]:
            if (value := self._get_value(setup, key)) is not None:
                counts[value] += setup.image_count
        return counts

    def allows(self, key: str, rule: Rule, value: Setting | None) -> bool:
        """Return whether `rule` allows the series' `value` of `key`."""
        candidates = [value]
        # A bound alone would accept either value, and so hide a deviation.
        if rule.choices or None not in (rule.min, rule.max):
            # Release 0.1.0 gave a mosaic the size of all its tiles, and protocols recorded that.
            candidates += [self.stored_size if key == "image_size" else None]
            candidates += [self.equivalents.get(key) if value == self.get_parameter(key) else None]
        return any(x is not None and self._is_allowed(key, rule, x) for x in candidates)

    def _is_allowed(self, key: str, rule: Rule, value: Setting) -> bool:
        if self.is_converted and isinstance(value, str) and rule.choices:
            return any(matches_sidecar_text(key, str(choice), value) for choice in rule.choices)
        return rule.allows_value(value)

    def meets_conditions(self, conditions: Mapping[str, Rule]) -> bool:
        """Return whether the first image satisfies every rule in `conditions`."""

        def is_satisfied(key: str, rule: Rule) -> bool:
            # Vendors and gateways differ on which of the two holds the name.
            keys = ("ProtocolName", "SeriesDescription") if key == "protocol_name" else (key,)
            return any(self.allows(key, rule, value) for value in map(self.get_parameter, keys))

        return all(is_satisfied(key, rule) for key, rule in conditions.items())

    def _get_value(self, setup: Setup, key: str) -> Setting | None:
        if key in LABEL_PARAMETERS:
            label: str | None = getattr(self.labels, key)
            return label and normalize_label(label)
        if key in PARAMETERS:
            return self.route if key == "route" else setup.parameters.get(key)
        if key == "PixelSpacing" and self.is_converted:
            voxel_mm = setup.parameters["voxel_mm"]
            return voxel_mm[:2] if isinstance(voxel_mm, tuple) else None
        if get_parameter_definition(key).number_count == 0:
            return setup.header.get_text(key)
        return setup.header.get_numbers(key) or None


def describe_series(context: ScanContext, route: Route) -> Series | None:
    """Return the scan's parameters, or None unless it is an MR image in DICOM or has a sidecar."""
    if isinstance(stack := context.scan, NiftiScan):
        return _describe_volume_file(context, Path(stack.path), route)
    if not (stack.layout and stack.slices and is_mr_image(stack)):
        return None
    return Series(
        setups=read_stack_setups(stack, stack.layout, context.header),
        route=route,
        is_derived=stack.layout.is_derived,
        is_localizer=is_localizer(stack),
        labels=stack.labels,
        equivalents=read_stack_equivalents(stack, context.header),
        may_stop_short=stack.planes_in_series <= 1 and not context.grid.has_gaps,
        stored_size=(stack.layout.rows, stack.layout.columns),
    )


def _describe_volume_file(context: ScanContext, path: Path, route: Route) -> Series | None:
    try:
        setup = read_volume_setup(path, context.header, is_cine=route is Route.CARDIAC_SAX)
    except InputError:  # the integrity check reports it
        return None
    return setup and Series(
        setups=[setup],
        route=route,
        is_derived=explain_non_acquisition(context) is not None,
        labels=context.scan.labels,
        is_converted=True,
        equivalents=read_volume_equivalents(setup.header, setup.parameters),
    )
