"""Saves a cohort's population as a model that `screen` and the service load."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from scanwarden.cohort.population import CohortModel
from scanwarden.ml.fitting import choose_axis, fit_marginals
from scanwarden.ml.marginals import Marginal
from scanwarden.ml.store import save_record, write_card
from scanwarden.version import __version__

_MIN_FEATURES = 2


def save_reference(model: CohortModel, output_directory: Path) -> Path | None:
    """Write the reference and return its directory, or None if no analyzer uses these features."""
    route, profile = model.cohort.route, model.cohort.profile
    built = route and profile.build_reference(route, model.marginal, partial(_fit_marginals, model))
    if not built:
        return None
    name, reference = built
    save_record(output_directory / name, reference)
    inlier_count = int(model.is_inlier.sum())
    summary = (
        f"Gaussian mixtures made by `scanwarden cohort` {__version__} from {inlier_count} "
        f"rows of a table, after setting aside {(~model.is_inlier).sum()} as far from the rest. It "
        "holds only for scans like that cohort's. It flags them for review and does not diagnose."
    )
    write_card(output_directory / name, f"{name} reference", summary, [None] * inlier_count)
    return output_directory / name


def _fit_marginals(model: CohortModel, sets: Sequence[Sequence[str]]) -> tuple[Marginal, ...]:
    """Fit a marginal to the usable columns of each of `sets`."""
    usable = model.cohort.usable_numbers
    axis_sets = [tuple(choose_axis(n, usable[n]) for n in names if n in usable) for names in sets]
    columns = {name: values[model.is_inlier] for name, values in usable.items()}
    large_enough = (axes for axes in axis_sets if len(axes) >= _MIN_FEATURES)
    return fit_marginals(columns, large_enough, model.folds[model.is_inlier])
