"""The self-contained HTML report of `compare` and `sflm experiment`. Whatever comes from a user is escaped."""

import html
import io
import json
import statistics
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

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
    shown = [
        (key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for key, value in settings.items()
        if value not in (None, [], "{}")
    ]
    parts = [table(scores), *(tag("p", note) for note in notes), *more]
    parts += [tag("h2", "Settings"), table([("Setting", "Value"), *shown])]
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}\n<style>{_STYLE}</style>\n{tag('h1', title)}\n" + "\n".join(parts) + "\n</html>\n"
    )


def tag(name: str, text: object) -> str:
    return f"<{name}>{html.escape(str(text))}</{name}>"


def table(rows: Sequence[Sequence[object]]) -> str:
    """The first row is the header."""
    lines = ("".join(tag("td" if index else "th", cell) for cell in row) for index, row in enumerate(rows))
    return '<div class="wide"><table>\n' + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table></div>"


def curves(title: str, runs: Iterable[tuple[str, Mapping[str, Any] | None]]) -> list[str]:
    """For each name, the mean of its runs' `losses` at their `steps`. Nothing, if no run has any."""
    losses: dict[str, dict[int, list[float]]] = {}
    for name, run in runs:
        for step, loss in zip(run["steps"], run["losses"], strict=True) if run else ():
            losses.setdefault(name, {}).setdefault(step, []).append(loss)

    def draw(axes: Any) -> None:
        lines = []
        for own in losses.values():
            points = sorted((step, statistics.fmean(values)) for step, values in own.items())
            lines += axes.plot(*zip(*points, strict=True), marker=".", markersize=3, linewidth=1)
        axes.set(xlabel="step", ylabel="loss")
        _legend(axes, lines, losses)

    return [tag("h2", title), plot(draw, "The training batches' loss, averaged over seeds.", 4)] if losses else []


def against_cost(points: Mapping[str, tuple[float, float, float]], cost: str, metric: str, caption: str) -> list[str]:
    """Each point is a cost, a score and the score's margin."""
    figure = plot(lambda axes: draw_against_cost(axes, points, cost, metric), caption, 4)
    return [tag("h2", f"Score against {cost}"), figure]


def draw_against_cost(axes: Any, points: Mapping[str, tuple[float, float, float]], cost: str, metric: str) -> None:
    marks = [
        axes.errorbar(x, 100 * score, 100 * margin, marker="osD^v<>PX*"[at % 10], linestyle="", elinewidth=0.8)
        for at, (x, score, margin) in enumerate(points.values())
    ]
    axes.set(xlabel=cost, ylabel=metric)
    axes.locator_params(axis="x", nbins=5)
    _legend(axes, [mark[0] for mark in marks], points)


def _legend(axes: Any, marks: Sequence[Any], names: Iterable[str]) -> None:
    axes.figure.legend(marks, list(names), loc="outside lower center", ncols=3, frameon=False, columnspacing=1)


def plot(draw: Callable[[Any], None], caption: str, height: float = 3.5) -> str:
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
