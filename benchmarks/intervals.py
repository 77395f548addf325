"""Format statistics with their 95% confidence intervals."""

from collections import defaultdict

import numpy as np
from scipy import stats
from sklearn.metrics import roc_auc_score


def format_fraction(flags):
    """Format the count of true `flags`, with the Clopper-Pearson interval."""
    flags = list(flags)
    interval = stats.binomtest(int(sum(flags)), len(flags)).proportion_ci()
    return f"{sum(flags)} of {len(flags)} ({interval.low:.0%} to {interval.high:.0%})"


def format_auroc(*groups):
    """Format the mean AUROC of `groups` of (negatives, positives), with a bootstrap interval."""

    def compute_mean_auroc(pairs):
        return np.mean([roc_auc_score([0] * len(a) + [1] * len(b), [*a, *b]) for a, b in pairs])

    rng = np.random.default_rng(0)
    draws = [
        compute_mean_auroc([[rng.choice(side, len(side)) for side in pair] for pair in groups])
        for _ in range(500)
    ]
    low, high = np.quantile(draws, [0.025, 0.975])
    return f"{compute_mean_auroc(groups):.3f} ({low:.2f} to {high:.2f})"


def format_correlation(first, second):
    result = stats.pearsonr(first, second)
    low, high = result.confidence_interval()
    return f"{result.statistic:.3f} ({low:.2f} to {high:.2f})"


def format_mean(values, digits=3):
    """Format the mean of `values`, with a bootstrap interval."""
    draws = np.random.default_rng(0).choice(values, (2000, len(values))).mean(axis=1)
    low, high = np.quantile(draws, [0.025, 0.975])
    return f"{np.mean(values):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def format_subject_rate(outcomes):
    """Format the mean rate per subject of (subject, flag) `outcomes`, in which subjects repeat.

    The Clopper-Pearson interval counts each subject once, as if its flags always agreed. That is
    the worst case, and nearly true of flags that depend on a subject's anatomy.
    """
    flags_by_subject = defaultdict(list)
    for subject, flag in outcomes:
        flags_by_subject[subject].append(flag)
    count, total = len(flags_by_subject), sum(map(np.mean, flags_by_subject.values()))
    low = stats.beta.ppf(0.025, total, count - total + 1) if total > 0 else 0
    high = stats.beta.ppf(0.975, total + 1, count - total) if total < count else 1
    return f"{total / count:.1%} ({low:.1%} to {high:.1%})"
