"""Renders a cohort's report as one self-contained HTML file."""

import re
from base64 import b64encode
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import matplotlib

from scanwarden.analysis.formatting import format_label, format_number
from scanwarden.cohort import figures
from scanwarden.cohort.comparisons import SIGNIFICANCE_LEVEL, Agreement, Difference
from scanwarden.cohort.embedding import MAX_EMBEDDED, embed_with_pca, embed_with_tsne
from scanwarden.cohort.population import CohortModel
from scanwarden.cohort.review import Case, describe_case, describe_clusters
from scanwarden.ml import selection
from scanwarden.ml.clustering import SMALL_FRACTION
from scanwarden.outputs.templating import create_template_environment
from scanwarden.pipeline.registry import CATALOG
from scanwarden.version import __version__

_MIN_LISTED, _MAX_LISTED, _MAX_CASE_FIGURES, _MAX_HISTOGRAMS = 10, 200, 6, 12


def render_page(
    model: CohortModel,
    *,
    table: Path,
    cases: list[Case],
    differences: Sequence[Difference],
    agreements: Sequence[Agreement],
    reference: Path | None,
    alpha: float,
) -> str:
    """Return the HTML report of `model`, which was fitted to the file `table`."""
    environment = create_template_environment("scanwarden.cohort", "")
    environment.filters |= {
        "png": _encode_data_url,
        "name": lambda name: format_label(CATALOG.get_measurement(name)),
        "number": format_number,
        "color": figures.get_color,
    }
    listed = [case for case in cases if case.needs_review or case.rank <= _MIN_LISTED]
    with matplotlib.rc_context(figures.STYLE):
        images = _plot_figures(model, agreements)
    return environment.get_template("page.html").render(
        title=table.name,
        version=__version__,
        model=model,
        cohort=model.cohort,
        clustering=model.clustering,
        scheme=model.cohort.profile.group_scheme,
        review_count=sum(case.needs_review for case in cases),
        listed=listed[:_MAX_LISTED],
        case_figures=_load_case_figures(listed, table.parent / "reports"),
        reason=partial(describe_case, model=model),
        clusters=describe_clusters(model, cases),
        defined_count=sum(bool(case.resemblance.definitions) for case in cases),
        differences=differences,
        agreements=agreements,
        figures=images,
        reference=reference,
        alpha=alpha,
        significance_level=SIGNIFICANCE_LEVEL,
        groups=model.cohort.profile.group_labels,
        selection=selection,
        small_fraction=SMALL_FRACTION,
        max_embedded=MAX_EMBEDDED,
        max_listed=_MAX_LISTED,
    )


def _plot_figures(model: CohortModel, agreements: Sequence[Agreement]) -> dict[str, bytes]:
    clustering, table = model.clustering, model.cohort.table
    images = {"bic": figures.plot_bic_curves(clustering)}
    if model.selection.pairs:
        images["redundancy"] = figures.plot_redundancy(model.selection)
    if len(model.selection.kept) > 1:
        images["pca"] = figures.plot_embedding(embed_with_pca(model), clustering)
        images["tsne"] = figures.plot_embedding(embed_with_tsne(model), clustering)
    images["histograms"] = figures.plot_histograms(model, model.cohort.features[:_MAX_HISTOGRAMS])
    if agreements:
        images["agreement"] = figures.plot_agreements(agreements)
    if "rena_mse" in table.numbers:
        labels = table.texts.get("path", table.ids)
        images["rena"] = figures.plot_ranking("rena_mse", table.numbers["rena_mse"], labels)
    return images


def _load_case_figures(listed: Sequence[Case], reports_directory: Path) -> list[tuple[Case, bytes]]:
    """Return the figures that `screen` wrote for `listed`, those of small clusters first."""
    case_figures = []
    for case in sorted(listed, key=lambda case: not case.in_small_cluster):
        path = reports_directory / f"{case.id}.figure.png"
        if re.fullmatch(r"[0-9a-f]{32}", case.id) and path.is_file():
            case_figures.append((case, path.read_bytes()))
        if len(case_figures) == _MAX_CASE_FIGURES:
            break
    return case_figures


def _encode_data_url(png: bytes) -> str:
    return f"data:image/png;base64,{b64encode(png).decode()}"
