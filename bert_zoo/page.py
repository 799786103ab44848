"""The parts of a self-contained HTML report. Whatever comes from a user is escaped."""

import html
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; color: #222 }
.wide { overflow-x: auto } svg { max-width: 100%; height: auto } figure { margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3rem .8rem; border-bottom: 1px solid #ddd; text-align: left; white-space: nowrap }
"""


def document(title: str, parts: Iterable[str]) -> str:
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


def plot(draw: Callable[[Any], None], caption: str, height: float = 3.5) -> str:
    """An inline SVG of what `draw` puts on matplotlib axes. Its text stays text, in the browser's own fonts."""
    import matplotlib
    from matplotlib.figure import Figure

    style: Any = {"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": caption}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser has it
        figure, text = Figure(figsize=(7, height), layout="constrained"), io.StringIO()
        axes = figure.subplots()
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = text.getvalue()
    return f"<figure>{svg[svg.index('<svg') :]}{tag('figcaption', caption)}</figure>"
