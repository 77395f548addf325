"""Simulated cohorts shaped like the UK Biobank one of Zheng et al. (2019). No heart is real.

The paper gives the LV's means and spreads (its Table 5), and two measures of each of its 15
abnormal hearts (Tables 2 and 3). The other means, spreads and correlations are our assumptions.
"""

import csv

import numpy as np

# RV EDV in mL/m2 and RV EF; LV EDV in mL/m2 and LV EF.
LARGE_RV = [
    *((133.13, 63.61), (175.77, 43.91), (140.50, 65.24), (169.65, 71.59), (183.96, 56.22)),
    *((134.68, 52.53), (139.82, 54.39), (144.86, 29.69), (145.93, 43.82), (151.30, 51.93)),
    (180.48, 41.88),
]
DILATED_LV = [(189.28, 19.74), (213.28, 18.75), (133.09, 27.03), (192.87, 26.74)]
ABNORMAL_IDS = [f"rv-{i}" for i in range(len(LARGE_RV))] + [
    f"lv-{i}" for i in range(len(DILATED_LV))
]


def simulate_cohort(seed, row_count=3822, *, skewed=True, abnormal=True, usual_lv=True):
    """Return IDs and the nine features by name. Unless `skewed`, normal sizes are Gaussian.

    With `usual_lv`, each large RV has an LV within one standard deviation of the mean, as ACDC's
    RV group has on average. Otherwise the LV is unconstrained, so a few are large overall.
    """
    rng = np.random.default_rng(seed)
    size, dysfunction, hypertrophy, dyssynchrony = rng.standard_normal((4, row_count))

    def draw_feature(mean, standard_deviation, *loadings):
        shared = sum(weight * factor for weight, factor in loadings)
        z = shared + np.sqrt(1 - sum(weight**2 for weight, _ in loadings)) * rng.standard_normal(
            row_count
        )
        if not skewed:
            return np.maximum(mean + standard_deviation * z, mean / 10)
        sigma = np.sqrt(np.log1p((standard_deviation / mean) ** 2))
        return mean * np.exp(sigma * z - sigma**2 / 2)

    lv_edv = draw_feature(70.56, 13.91, (0.92, size))
    lv_ef = 100 - draw_feature(33.59, 7.33, (0.55, size), (0.7, dysfunction))
    rv_edv = draw_feature(74, 14.5, (0.85, size))
    rv_ef = 100 - draw_feature(42, 6.5, (0.25, size), (0.5, dysfunction))
    myo_ratio = draw_feature(0.75, 0.12, (-0.3, size), (0.75, hypertrophy))
    thickness = draw_feature(10.8, 1.6, (0.25, size), (0.75, hypertrophy))
    rmd = draw_feature(0.41, 0.09, (-0.3, dysfunction), (0.6, dyssynchrony))
    tmd = draw_feature(1.07, 0.25, (0.6, dyssynchrony))
    ids = [f"s{i:05}" for i in range(row_count)]
    if abnormal:
        eligible = np.flatnonzero(np.abs(lv_edv - 70.56) < (13.91 if usual_lv else np.inf))
        rows = rng.choice(eligible, len(ABNORMAL_IDS), replace=False)
        rv_rows, lv_rows = rows[: len(LARGE_RV)], rows[len(LARGE_RV) :]
        for row, name in zip(rows, ABNORMAL_IDS, strict=True):
            ids[row] = name
        rv_edv[rv_rows], rv_ef[rv_rows] = (LARGE_RV * rng.normal(1, 0.02, (len(rv_rows), 2))).T
        lv_edv[lv_rows], lv_ef[lv_rows] = (DILATED_LV * rng.normal(1, 0.02, (len(lv_rows), 2))).T
    return ids, {
        "rv_edv_index": rv_edv,
        "lv_esv_index": lv_edv * (1 - lv_ef / 100),
        "rv_ef": rv_ef,
        "lv_ef": lv_ef,
        "rv_lv_ratio": rv_edv / (lv_edv * (1 + myo_ratio)),
        "myo_lv_ratio": myo_ratio,
        "max_wall_thickness": thickness,
        "rmd": rmd,
        "tmd": tmd,
    }


def write_table(path, ids, columns):
    with path.open("w", newline="") as file:
        rows = zip(ids, *(np.round(values, 4) for values in columns.values()), strict=True)
        csv.writer(file).writerows([["id", *columns], *rows])
    return path
