"""Draw misses against false alarms, from the rows that `wake_accuracy` prints."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

Row = dict[str, Any]
PHRASES = ("alexa", "computer", "smart-mirror")


def curve(said: list[Row], unsaid: list[Row]) -> dict[float, tuple[float, float]]:
    """For each setting, the false alarms an hour of one phrase, and the mean miss rate."""
    points = {}
    for setting in sorted({row["setting"] for row in said}):
        rate, missed = (
            statistics.mean(row[key] for row in rows if row["setting"] == setting)
            for rows, key in ((unsaid, "false_alarms_per_hour"), (said, "miss_rate"))
        )
        points[setting] = rate, missed
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, nargs="+")
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()
    rows = [json.loads(line) for path in args.rows for line in path.read_text().splitlines()]

    def chosen(figure: str, *sets: str) -> list[Row]:
        return [row for row in rows if row["figure"] == figure and row["set"] in sets]

    alarms = chosen("alarms", "read")
    curves = {
        "speech, mean of several phrases, by --sensitivity": curve(
            chosen("misses", *PHRASES), alarms
        ),
        'speech, "alexa"': curve(
            chosen("misses", "alexa"), [row for row in alarms if row["phrase"] == "alexa"]
        ),
        'openWakeWord, "alexa", by threshold': curve(
            chosen("openwakeword", "alexa"), chosen("openwakeword", "read")
        ),
    }
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        (line,) = axes.plot(*zip(*points.values(), strict=True), "o-", label=name)
        side, end = (-6, "right") if name == 'speech, "alexa"' else (6, "left")
        for point in set(points.values()):
            label = ", ".join(str(setting) for setting in points if points[setting] == point)
            axes.annotate(
                label, point, (side, 2), textcoords="offset points", color=line.get_color(), ha=end
            )
    axes.set_xscale("symlog", linthresh=1)
    axes.set_xticks([0, 0.5, 1, 2, 5, 10, 20])
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="false alarms an hour, in read speech", ylabel="missed, with noise at 10 dB, %")
    axes.set(xlim=(-0.35, 50), ylim=(0, None))
    axes.legend()
    figure.savefig(args.output, dpi=100)


if __name__ == "__main__":
    main()
