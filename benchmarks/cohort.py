"""How well and how fast `scanwarden cohort` works, on SIMULATED cohorts of hearts.

    python -m benchmarks.cohort [--first-seed 100]

Seeds from 100 on are the ones to use while changing the method.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from benchmarks.peak_memory import measure_command
from scanwarden.cohort.features import CohortOptions, select_cohort
from scanwarden.cohort.population import fit_cohort_model
from scanwarden.cohort.table import FeatureTable
from scanwarden.ml.clustering import MAX_COMPONENTS, VARIANCE_FLOOR, fit_candidate_mixtures
from scanwarden.ml.em import CovarianceType, MixtureFitter
from scanwarden.ml.model_store import ModelStore
from tests.support.processes import SCANWARDEN
from tests.support.simulated_hearts import ABNORMAL_IDS, simulate_cohort, write_table

ROW_COUNT = 3822
SCENARIOS = {
    "Skewed sizes": {},
    "Gaussian sizes": {"skewed": False},
    "Gaussian sizes; any LV beside a large RV": {"skewed": False, "usual_lv": False},
    "Skewed sizes; any LV beside a large RV": {"usual_lv": False},
    "Skewed sizes; no abnormal heart": {"abnormal": False},
}


def model_simulated_cohort(seed, row_count=ROW_COUNT, **scenario):
    ids, columns = simulate_cohort(seed, row_count, **scenario)
    return fit_cohort_model(
        select_cohort(
            FeatureTable(ids=ids, numbers=columns, texts={}), CohortOptions(), ModelStore()
        )
    )


def print_detection(name, scenario, seeds):
    clustered_abnormal, clustered_normal, flagged, false_positive_rates, dropped_count = (
        [],
        [],
        [],
        [],
        0,
    )
    for seed in seeds:
        model = model_simulated_cohort(seed, **scenario)
        is_abnormal = np.isin(model.cohort.table.ids, ABNORMAL_IDS)
        in_small = model.clustering.is_small[model.clustering.labels]
        clustered_abnormal.append(int(np.sum(in_small & is_abnormal)))
        clustered_normal.append(int(np.sum(in_small & ~is_abnormal)))
        flagged.append(int(np.sum(model.p_values[is_abnormal] < 0.01)))
        false_positive_rates.append(np.mean(model.p_values[~is_abnormal] < 0.01))
        dropped_count += [pair.second for pair in model.selection.dropped] == ["lv_ef"]
    passed_count = sum(
        a >= 13 and b == len(ABNORMAL_IDS) for a, b in zip(clustered_abnormal, flagged, strict=True)
    )
    rate = np.mean(false_positive_rates)
    counts = f"{passed_count} | {clustered_abnormal} | {flagged} | {clustered_normal}"
    print(f"| {name} | {counts} | {rate:.2%} | {dropped_count} |", flush=True)


def search_with_sklearn(rows, init_count):
    return min(
        GaussianMixture(
            k,
            covariance_type=str(kind),
            reg_covar=VARIANCE_FLOOR,
            n_init=init_count,
            random_state=0,
        )
        .fit(rows)
        .bic(rows)
        for kind in CovarianceType
        for k in range(1, MAX_COMPONENTS + 1)
    )


def search_with_scanwarden(rows):
    return min(
        fit.bic
        for fits in fit_candidate_mixtures(MixtureFitter(rows, VARIANCE_FLOOR)).values()
        for fit in fits
    )


def time_call(function, *arguments):
    """Return the result of `function(*arguments)` and its duration in seconds."""
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def print_search(row_count, seeds):
    """Compare with scikit-learn on one thread or on all, whichever is faster."""
    own_seconds, sklearn_seconds, gains = [], [], []
    for seed in seeds:
        rows = model_simulated_cohort(seed, row_count).standardized
        with threadpool_limits(1):
            (bic, seconds), (sklearn_bic, single_thread_seconds) = (
                time_call(search_with_scanwarden, rows),
                time_call(search_with_sklearn, rows, 1),
            )
        own_seconds.append(seconds)
        sklearn_seconds.append(
            min(single_thread_seconds, time_call(search_with_sklearn, rows, 1)[1])
        )
        gains.append(round(sklearn_bic - bic))
    own_median, sklearn_median = statistics.median(own_seconds), statistics.median(sklearn_seconds)
    timings = f"{own_median:.2f} s | {sklearn_median:.2f} s | {sklearn_median / own_median:.1f}"
    print(f"| {row_count} | {timings} | {gains} |", flush=True)


def print_command(row_count, seed):
    with tempfile.TemporaryDirectory() as directory:
        table = write_table(Path(directory, "table.csv"), *simulate_cohort(seed, row_count))
        print(
            f"| {row_count} | {measure_command(SCANWARDEN, 'cohort', table, '--out', directory)} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    first_seed = parser.parse_args().first_seed
    seeds = range(first_seed, first_seed + 10)
    print("| Cohort | Seeds that pass | Of 15, in small clusters | Of 15, with p < 0.01 ", end="")
    print("| Others in small clusters | Others with p < 0.01 | Seeds that drop lv_ef alone |")
    with threadpool_limits(1):
        for name, scenario in SCENARIOS.items():
            print_detection(name, scenario, seeds)
    print("| Rows | Our search | scikit-learn | Ratio | By how much our best BIC is lower |")
    print_search(ROW_COUNT, seeds[:5])
    print_search(10 * ROW_COUNT, seeds[:1])
    print("| Rows | The whole command | Peak memory |")
    for row_count in (100, ROW_COUNT, 10 * ROW_COUNT):
        print_command(row_count, first_seed)


if __name__ == "__main__":
    main()
