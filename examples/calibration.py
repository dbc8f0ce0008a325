"""Draw the two calibration presets over 3GPP's own results (R1-165974), and print the differences.

    python examples/calibration.py r1_165974_6ghz.csv calibration.png

The table is that of HandoverLab 2.8.0 (doi:10.5281/zenodo.23409131), for UMa and UMi at 6 GHz.
"""

import sys

import pandas as pd
from matplotlib.figure import Figure

import fedslice

PRESETS = {"3gpp-uma": ("UMa-6GHz", "#0072B2"), "3gpp-umi": ("UMi-6GHz", "#D55E00")}


def main(table_path: str, picture_path: str) -> None:
    table = pd.read_csv(table_path, index_col=["scenario", "cdf_percent"])
    figure = Figure(figsize=(10, 4), layout="constrained")
    loss_axes, sinr_axes = figure.subplots(1, 2, sharey=True)
    for preset, (name, colour) in PRESETS.items():
        coverage, theirs = fedslice.access_coverage(preset), table.loc[name].loc[1:99]
        gain = theirs.filter(regex="coupling_gain_db_(mean|min|max)")
        loss = -gain.set_axis(100 - gain.index)  # the 5% point of the gain is the 95% point of loss
        sinr = theirs.filter(regex="sinr_db_(mean|min|max)")
        for axes, label, ours, reference in (
            (loss_axes, "coupling loss (dB)", coverage.coupling_loss_db, loss),
            (sinr_axes, "SINR (dB)", coverage.sinr_db, sinr),
        ):
            mean, *extremes = (column for _, column in reference.items())
            axes.fill_betweenx(mean.index, *extremes, color=colour, alpha=0.15, linewidth=0)
            axes.plot(mean, mean.index, color=colour, label=f"3GPP, {name}: mean and range")
            axes.plot(ours.values(), list(map(int, ours)), "o", color=colour, ms=4, label=preset)
            axes.set(xlabel=label, ylim=(0, 100))
            axes.grid(alpha=0.3)
            points = (f"{ours[str(p)]:.1f} ({ours[str(p)] - mean[p]:+.1f})" for p in (5, 50, 95))
            print(f"{preset}, {label} at 5, 50 and 95%:", ", ".join(points))
    loss_axes.set_ylabel("devices at or below (%)")
    loss_axes.legend(loc="upper left", fontsize="small")
    figure.savefig(picture_path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
