"""The figures of a cohort's report, as PNG."""

from collections.abc import Sequence
from io import BytesIO

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scanwarden.analysis.formatting import format_label
from scanwarden.cohort.comparisons import Agreement
from scanwarden.cohort.embedding import Embedding
from scanwarden.cohort.population import CohortModel
from scanwarden.ml.clustering import Clustering
from scanwarden.ml.selection import MAX_MIC, MAX_PEARSON, FeatureSelection
from scanwarden.pipeline.registry import CATALOG
from scanwarden.utils.arrays import Floats

STYLE = matplotlib.RcParams(
    {
        "text.parse_math": False,  # a column's name may hold dollar signs
        "axes.spines.top": False,
        "axes.spines.right": False,
        "font.size": 9,
        "legend.frameon": False,
    }
)
_COLORS = (
    *("#4477aa", "#66a61e", "#d62728", "#9b3fb5", "#e68a00", "#00a3a3"),
    *("#8c564b", "#e0559b", "#222255", "#999933", "#225555", "#666666"),
)
_BLUE, _RED, _GRAY = _COLORS[0], _COLORS[2], "#c8c8c8"
_PANELS_PER_ROW, _LABELED_ROWS, _LABEL_LENGTH = 3, 5, 34


def get_color(label: int) -> str:
    """Return the color of the cluster `label`."""
    return _COLORS[label % len(_COLORS)]


def plot_redundancy(selection: FeatureSelection) -> bytes:
    """Plot MIC against Pearson's r for each pair of features."""
    figure, (axes,) = _create_panels(1, 5.2, 3.8)
    for pair in selection.pairs:
        axes.plot(pair.pearson, pair.mic, "o", color=_RED if pair.is_redundant else _BLUE, ms=4)
    limits = ((-MAX_PEARSON, -MAX_PEARSON, MAX_PEARSON, MAX_PEARSON), (0, MAX_MIC, MAX_MIC, 0))
    axes.plot(*limits, "--", color="grey", linewidth=0.8)
    axes.set(xlim=(-1.03, 1.03), ylim=(0, 1.03), xlabel="Pearson r", ylabel="MIC")
    return _encode_png(figure)


def plot_bic_curves(clustering: Clustering) -> bytes:
    """Plot BIC against the number of components, for each covariance type."""
    figure, (axes,) = _create_panels(1, 5.2, 3.8)
    for label, (kind, bics) in enumerate(clustering.bics.items()):
        axes.plot(range(1, len(bics) + 1), bics, "o-", ms=3, label=kind, color=get_color(label))
    chosen = clustering.bics[clustering.kind][clustering.n_components - 1]
    axes.plot(clustering.n_components, chosen, "o", ms=12, mfc="none", mec="k", label="chosen")
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    axes.set(xlabel="Components", ylabel="BIC (lower is better)")
    axes.legend()
    return _encode_png(figure)


def plot_embedding(embedding: Embedding, clustering: Clustering) -> bytes:
    """Plot every cluster on the left, and the centers and small clusters on the right."""
    figure, (left, right) = _create_panels(2, 5.2, 4.2)
    labels, size = clustering.labels[embedding.rows], np.clip(6000 / len(embedding.rows), 3, 18)
    for label, center in enumerate(embedding.centers):
        (x, y), color = embedding.points[labels == label].T, get_color(label)
        if clustering.is_small[label]:
            left.scatter(x, y, s=max(size, 14), color=color)
            right.scatter(x, y, s=46, facecolors="none", edgecolors=color)
        else:
            left.scatter(x, y, s=size, color=color, alpha=0.6, linewidths=0)
            right.scatter(x, y, s=size, color=_GRAY, linewidths=0)
        right.plot(*center, "+", color=color, ms=9)
        right.annotate(
            str(label + 1), center, (7, 7), textcoords="offset points", color=color, weight="bold"
        )
    for axes, title in ((left, "By cluster"), (right, "Centres, and the small clusters ringed")):
        axes.set(xlabel=embedding.axis_names[0], ylabel=embedding.axis_names[1], title=title)
    return _encode_png(figure)


def plot_histograms(model: CohortModel, names: Sequence[str]) -> bytes:
    """Plot the features `names` in the two largest clusters, or in the only large one."""
    figure, panels = _create_panels(len(names), 3.5, 2.3)
    labels, count = model.clustering.labels, min(int(np.sum(~model.clustering.is_small)), 2)
    for axes, name in zip(panels, names, strict=True):
        values = model.cohort.table.numbers[name]
        known = np.isfinite(values)
        pooled = values[known & (labels < count)]
        bins = np.histogram_bin_edges(pooled, int(np.clip(len(pooled) ** 0.5, 8, 40))).tolist()
        for label in range(count):
            subset = values[known & (labels == label)]
            axes.hist(
                subset, bins, color=get_color(label), alpha=0.55, label=f"Cluster {label + 1}"
            )
        axes.set(xlabel=_format_axis_label(name), ylabel="Rows")
    panels[0].legend()
    return _encode_png(figure)


def plot_agreements(items: Sequence[Agreement]) -> bytes:
    """Plot reference values against measured values, with the regression line."""
    figure, panels = _create_panels(len(items), 3.5, 3.3)
    for axes, item in zip(panels, items, strict=True):
        extremes = np.array([item.measured_values.min(), item.measured_values.max()])
        x, y = item.measured_values, item.reference_values
        axes.scatter(x, y, s=5, color=_BLUE, alpha=0.5, linewidths=0)
        axes.plot(extremes, extremes, color="black", linewidth=1, label="Identity")
        axes.plot(extremes, item.slope * extremes + item.intercept, color=_RED, label="Huber")
        axes.set(xlabel=_format_axis_label(item.measure), ylabel=_format_axis_label(item.reference))
    panels[0].legend()
    return _encode_png(figure)


def plot_ranking(name: str, values: Floats, labels: Sequence[str]) -> bytes:
    """Plot `values` in descending order, with the `labels` of the highest."""
    figure, (axes,) = _create_panels(1, 10.4, 3.2)
    order = np.argsort(-values, kind="stable")[: np.isfinite(values).sum()]
    axes.plot(range(1, len(order) + 1), values[order], ".-", color=_BLUE, linewidth=0.6)
    for rank, row in enumerate(order[:_LABELED_ROWS], start=1):
        axes.plot(rank, values[row], "o", label=f"{rank}. {labels[row][-_LABEL_LENGTH:]}", ms=4)
    axes.set(xlabel="Rank", ylabel=name)
    axes.legend(loc="upper right")
    return _encode_png(figure)


def _format_axis_label(measure: str) -> str:
    definition = CATALOG.get_measurement(measure)
    unit = "" if definition.unit == "1" else f", {definition.unit}"
    return format_label(definition)[: 2 * _LABEL_LENGTH] + unit


def _create_panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, _PANELS_PER_ROW)
    rows = -(-count // columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def _encode_png(figure: Figure) -> bytes:
    encoded = BytesIO()
    figure.savefig(encoded, format="png", dpi=130)
    return encoded.getvalue()
