"""Draws the README's plot from docs/results/nine-encoders.json: `python -m tools.plot`."""

from bert_zoo import files, page
from bert_zoo.workflows.compare import report
from tools.tables import DOCS


def main() -> None:
    points = report.points(files.read_json(DOCS / "results" / "nine-encoders.json"), "flops_per_step", 1e9)
    image = page.svg(lambda axes: page.draw_against_cost(axes, points, "GFLOP a step", "TNEWS accuracy"), "README", 4)
    files.write_text(DOCS / "results" / "nine-encoders.svg", image)


if __name__ == "__main__":
    main()
