"""Turns the JSON of one run into the table and the chart of docs/performance.md."""

import argparse
import json
from dataclasses import dataclass
from html import escape
from pathlib import Path

NAMES = {
    "floor": "Floor",
    "haft": "Haft",
    "rig": "Rig",
    "vercel": "Vercel AI",
    "anthropic": "Anthropic SDK",
    "pydantic": "Pydantic AI",
    "langchain": "LangChain",
}
CHARTED = ["short", "long-200", "catalog", "stream"]
PANEL_WIDTH, PANEL_HEIGHT, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 400, 190, 110, 210, 20

Medians = dict[str, dict[str, dict[str, float]]]


@dataclass(frozen=True)
class Measure:
    label: str = "CPU µs per round"
    field: str = "cpu_us_per_round"
    scale: int = 1
    decimals: int = 0

    def show(self, median: dict[str, float] | None) -> str:
        return f"{median[self.field] * self.scale:,.{self.decimals}f}" if median else "failed"


MEASURES = {
    "overlap": Measure("wall s", "wall_s", decimals=3),
    "idle": Measure("peak MB", "peak_rss_mb"),
    "cold": Measure("wall ms", "wall_s", scale=1000),
}


def table(medians: Medians) -> str:
    lines = [f"| | {' | '.join(NAMES.values())} | Rig ÷ Haft |", "|---" + "|--:" * 8 + "|"]
    for scenario, drivers in medians.items():
        measure = MEASURES.get(scenario, Measure())
        cells = " | ".join(measure.show(drivers.get(driver)) for driver in NAMES)
        ratio = drivers["rig"][measure.field] / drivers["haft"][measure.field]
        lines.append(f"| `{scenario}`, {measure.label} | {cells} | {ratio:.1f} |")
    return "\n".join(lines)


def panel(index: int, scenario: str, drivers: dict[str, dict[str, float]]) -> str:
    measure = Measure()
    longest = max(drivers[driver][measure.field] for driver in NAMES)
    shapes = [f'<text x="16" y="24" font-weight="600">{escape(scenario)}: {measure.label}</text>']
    for row, (driver, name) in enumerate(NAMES.items()):
        y, width = 48 + row * ROW_HEIGHT, BAR_WIDTH * drivers[driver][measure.field] / longest
        colour, weight = ("#d9480f", 700) if driver == "haft" else ("#868e96", 400)
        bar = f'x="{LABEL_WIDTH}" y="{y - 11}" width="{width:.2f}" height="13" fill="{colour}"'
        figure = measure.show(drivers[driver])
        shapes.append(
            f'<g font-weight="{weight}"><text x="16" y="{y}">{name}</text><rect {bar}/>'
            f'<text x="{LABEL_WIDTH + width + 6:.0f}" y="{y}">{figure}</text></g>'
        )
    place = f"{index % 2 * PANEL_WIDTH} {index // 2 * PANEL_HEIGHT}"
    return f'<g transform="translate({place})">{"".join(shapes)}</g>'


def chart(medians: Medians) -> str:
    panels = "\n".join(panel(at, name, medians[name]) for at, name in enumerate(CHARTED))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * PANEL_WIDTH}" '
        f'height="{2 * PANEL_HEIGHT}" font-family="sans-serif" font-size="12" fill="#212529">\n'
        f'<rect width="100%" height="100%" fill="#fff"/>\n{panels}\n</svg>\n'
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="what run.py wrote with --json")
    parser.add_argument("chart", type=Path, help="where to write the SVG")
    args = parser.parse_args()
    medians: Medians = {}
    for result in json.loads(args.results.read_text()):
        medians.setdefault(result["scenario"], {})[result["driver"]] = result["median"]
    print(table(medians))
    args.chart.write_text(chart(medians))


if __name__ == "__main__":
    main()
