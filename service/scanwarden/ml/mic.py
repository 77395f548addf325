"""The maximal information coefficient of Reshef et al. (2011)."""

import numpy as np
import scipy

from scanwarden.utils.arrays import Floats, Ints

# A grid has at most n ** _EXPONENT cells.
_EXPONENT = 0.6
# Candidate edges per column. The paper's 15 takes four times as long, and adds about 0.01
# near the limit of 0.5.
_CLUMPS_PER_COLUMN = 5


def compute_mic(x: Floats, y: Floats) -> float:
    """Return the MIC of `x` and `y` (n,): 1 for a function, tending to 0 for independence."""
    max_cells = max(int(len(x) ** _EXPONENT), 4)
    ranks = [np.unique(values, return_inverse=True)[1] for values in (x, y)]
    x_ranks, y_ranks = _orient_ranks(*ranks), _orient_ranks(*ranks[::-1])
    orders = (x_ranks, y_ranks), (y_ranks, x_ranks)
    return min(max(_compute_best_score(*order, max_cells) for order in orders), 1)


def _orient_ranks(ranks: Ints, others: Ints) -> Ints:
    """Return `ranks` in a canonical direction, so that x and -x are binned identically."""
    own, other = (2.0 * values - values.max() for values in (ranks, others))
    oriented: Ints = ranks if own @ other**2 >= 0 else ranks.max() - ranks
    return oriented


def _compute_best_score(x_ranks: Ints, y_ranks: Ints, max_cells: int) -> float:
    """Return the best score of the grids with equal-frequency rows and optimal columns."""
    order = np.argsort(x_ranks, kind="stable")
    ties = np.flatnonzero(np.diff(x_ranks[order], prepend=-1))
    y_ranks, y_counts = y_ranks[order], np.bincount(y_ranks)
    counts = np.arange(len(order) + 1)
    n_log_n = scipy.special.xlogy(counts, counts)
    best = 0.0
    for n_rows in range(2, max_cells // 2 + 1):
        rows, max_columns = _assign_equal_bins(y_counts, n_rows)[y_ranks], max_cells // n_rows
        edges = _find_clump_edges(rows, ties, _CLUMPS_PER_COLUMN * max_columns)
        information = maximize_mutual_information(rows, edges, max_columns, n_log_n)
        sides = np.minimum(np.arange(2, max_columns + 1), n_rows)
        best = max(best, float((information / np.log(sides)).max()))
    return best


def _assign_equal_bins(counts: Ints, bin_count: int) -> Ints:
    """Return an equal-frequency bin for each run of `counts` points. No run is split."""
    middles = np.cumsum(counts) - counts / 2
    bins: Ints = (middles * (bin_count / counts.sum())).astype(np.intp)
    return bins


def _find_clump_edges(rows: Ints, ties: Ints, max_clumps: int) -> Ints:
    """Return the candidate column edges. An optimal grid never splits a run within one row."""
    lowest, highest = np.minimum.reduceat(rows, ties), np.maximum.reduceat(rows, ties)
    is_mixed = lowest != highest
    is_edge = (np.diff(lowest) != 0) | is_mixed[1:] | is_mixed[:-1]
    edges = np.concatenate([[0], ties[1:][is_edge], [len(rows)]])
    if len(edges) - 1 <= max_clumps:
        return edges
    merged = np.diff(_assign_equal_bins(np.diff(edges), max_clumps), prepend=-1, append=max_clumps)
    kept: Ints = edges[merged != 0]
    return kept


def maximize_mutual_information(
    rows: Ints, edges: Ints, max_columns: int, n_log_n: Floats
) -> Floats:
    """Return the maximal mutual information with up to 2, 3, ... `max_columns` columns.

    `rows` (n,) is each point's grid row, in order of x. Columns are split only at `edges`.
    """
    n, n_rows, n_clumps = len(rows), rows.max() + 1, len(edges) - 1
    end_edges = np.repeat(np.arange(1, n_clumps + 1), np.diff(edges))
    table = np.bincount(rows * len(edges) + end_edges, minlength=n_rows * len(edges))
    cumulative = table.reshape(n_rows, -1).cumsum(axis=1)
    # cost[t, s] is the size of the column from edge s to edge t, times the entropy of its rows.
    sizes = edges[:, None] - edges
    cost = n_log_n[sizes] - n_log_n[cumulative[:, :, None] - cumulative[:, None]].sum(axis=0)
    cost[sizes < 0] = np.inf
    min_cost, totals = cost[:, 0], []
    for _ in range(1, max_columns):
        min_cost = (cost + min_cost).min(axis=1)
        totals.append(min_cost[-1])
    information: Floats = (cost[-1, 0] - np.array(totals)) / n
    return information
