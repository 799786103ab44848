"""The self-contained HTML report of `compare`, `evaluate` and `sflm experiment`. Users' text is escaped."""

import html
import io
import itertools
import json
import statistics
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from bert_zoo.fileio.memory_table import MemoryTable

_MARKERS = "osD^v<>PX*d"  # one more than matplotlib has colours, so that no two points look alike
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 80rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
.wide { overflow-x: auto } svg { width: 100%; max-width: 36rem; height: auto } figure { margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; border-bottom: 1px solid #ddd; text-align: left; white-space: nowrap }
tr > :first-child { position: sticky; left: 0; background: #fff; white-space: normal; min-width: 5rem }
"""


def report(
    title: str,
    notes: Iterable[str],
    scores: Sequence[Sequence[object]],
    more: Iterable[str],
    settings: Mapping[str, Any],
) -> str:
    """A whole page.

    Args:
        title: The page's title, as plain text.
        notes: Paragraphs of plain text to stand below the scores.
        scores: The main table, with its header as the first row.
        more: Further sections, as HTML that the other functions here have made.
        settings: Shown in a table at the end, except those that are empty.
    """
    shown = [(key, _spelled(value)) for key, value in settings.items() if value not in (None, [], "{}")]
    parts = [table(scores), *(tag("p", note) for note in notes), *more]
    parts += [tag("h2", "Settings"), table([("Setting", "Value"), *shown])]
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}\n<style>{_STYLE}</style>\n{tag('h1', title)}\n" + "\n".join(parts) + "\n</html>\n"
    )


def _spelled(value: Any) -> str:
    if isinstance(value, str | MemoryTable):
        return str(value)
    return json.dumps(value, ensure_ascii=False)


class _Markup(str):
    """HTML that this module has made, whose text is escaped already."""

    __slots__ = ()


def tag(name: str, text: object) -> str:
    """An element that holds `text`, escaped."""
    return f"<{name}>{text if isinstance(text, _Markup) else html.escape(str(text))}</{name}>"


def highlighted(parts: Iterable[tuple[str, float]]) -> str:
    """A table's cell of pieces of text. Each has a strength from -1 to 1, which colours it blue or orange."""

    def marked(text: str, strength: float) -> str:
        colour = "255 140 0" if strength > 0 else "60 130 255"
        return f'<mark style="background: rgb({colour} / {abs(strength) * 0.6:.2f})">{html.escape(text)}</mark>'

    return _Markup("".join(marked(text, strength) if strength else html.escape(text) for text, strength in parts))


def table(rows: Sequence[Sequence[object]]) -> str:
    """A table whose first row is its header."""
    header, *body = rows
    lines = ["".join(tag("th", cell) for cell in header)]
    lines += ["".join(tag("td", cell) for cell in row) for row in body]
    return '<div class="wide"><table>\n' + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table></div>"


def curves(title: str, runs: Iterable[tuple[str, Mapping[str, Any] | None]]) -> list[str]:
    """A section with a loss curve for each name, averaged over its runs. It is empty if no run has any losses.

    Args:
        title: The section's heading.
        runs: Each run's name, and its `steps` and `losses` as `metrics_log.summary` gives them.
    """
    losses: dict[str, dict[int, list[float]]] = {}
    for name, run in runs:
        if not run:
            continue
        for step, loss in zip(run["steps"], run["losses"], strict=True):
            losses.setdefault(name, {}).setdefault(step, []).append(loss)
    if not losses:
        return []

    def draw(axes: Any) -> None:
        lines = []
        for by_step in losses.values():
            steps = sorted(by_step)
            means = [statistics.fmean(by_step[step]) for step in steps]
            lines += axes.plot(steps, means, marker=".", markersize=3, linewidth=1)
        axes.set(xlabel="step", ylabel="loss")
        _legend(axes, lines, losses)

    return [tag("h2", title), plot(draw, "The training batches' loss, averaged over seeds.", height=4)]


def against_cost(points: Mapping[str, tuple[float, float, float]], cost: str, metric: str, caption: str) -> list[str]:
    """A section that plots score against cost.

    Args:
        points: By name: a cost, a score between 0 and 1, and the half-width of the score's error bar.
        cost: The label of the x axis.
        metric: The label of the y axis.
        caption: The figure's caption.
    """
    figure = plot(lambda axes: draw_against_cost(axes, points, cost, metric), caption, height=4)
    return [tag("h2", f"Score against {cost}"), figure]


def draw_against_cost(axes: Any, points: Mapping[str, tuple[float, float, float]], cost: str, metric: str) -> None:
    """Draws the figure of `against_cost` on matplotlib axes."""
    marks = []
    for (x, score, margin), marker in zip(points.values(), itertools.cycle(_MARKERS)):
        mark, _, _ = axes.errorbar(x, 100 * score, 100 * margin, marker=marker, linestyle="", elinewidth=0.8)
        marks.append(mark)
    axes.set(xlabel=cost, ylabel=metric)
    axes.locator_params(axis="x", nbins=5)
    _legend(axes, marks, points)


def _legend(axes: Any, marks: Sequence[Any], names: Iterable[str]) -> None:
    axes.figure.legend(marks, list(names), loc="outside lower center", ncols=3, frameon=False, columnspacing=1)


def plot(draw: Callable[[Any], None], caption: str, height: float = 3.5) -> str:
    """A figure with its caption. `draw` is given matplotlib axes, and `height` is in inches."""
    return f"<figure>{svg(draw, caption, height)}{tag('figcaption', caption)}</figure>"


def svg(draw: Callable[[Any], None], salt: str, height: float) -> str:
    """What `draw` puts on matplotlib axes. Its text stays text, in the browser's own fonts; `salt` fixes its ids."""
    import matplotlib
    from matplotlib.figure import Figure

    style: Any = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": salt}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser has it
        figure, text = Figure(figsize=(5, height), layout="constrained"), io.StringIO()
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    whole = text.getvalue()
    return whole[whole.index("<svg") :]
