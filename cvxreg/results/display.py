"""One description of a result, shown as terminal text or as notebook HTML."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

import numpy as np

from cvxreg.errors import no_attribute

MOST_ROWS = 25
_WIDEST = 60


def number(value: Any) -> str:
    if isinstance(value, str):
        text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in value)
        return text if len(text) <= _WIDEST else text[: _WIDEST - 1] + "…"
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    return "-" if value is None or value != value else f"{value:.6g}" if isinstance(value, float) else str(value)


def some(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(map(number, names[:most])) + (f" and {len(names) - most} more" if len(names) > most else "")


def spaced(count: int) -> list[int]:
    """Positions for a table of at most MOST_ROWS rows, spread evenly."""
    return np.unique(np.linspace(0, count - 1, min(count, MOST_ROWS)).round().astype(int)).tolist()


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]

    def text(self) -> str:
        rows = list(self.rows)
        cells = [list(map(number, self.header))] + [list(map(number, row)) for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells)]
        words = [all(isinstance(row[k], str) for row in rows) for k in range(len(widths))]
        lines = (
            "  ".join(c.ljust(n) if left else c.rjust(n) for c, n, left in zip(row, widths, words)) for row in cells
        )
        return "\n".join(line.rstrip() for line in lines)

    def html(self) -> str:
        def line(tag: str, row: Sequence[Any]) -> str:
            return (
                "<tr>"
                + "".join(f'<{tag} style="padding: 2px 8px">{as_html(number(cell))}</{tag}>' for cell in row)
                + "</tr>"
            )

        body = "".join(line("td", row) for row in self.rows)
        return f"<table><thead>{line('th', self.header)}</thead><tbody>{body}</tbody></table>"


def as_html(text: str) -> str:
    # A dollar sign alone in its element cannot pair up with another into MathJax.
    return escape(text).replace("$", "<span>$</span>")


class Text(str):
    """A string that shows itself unquoted at a prompt."""

    def __repr__(self) -> str:
        return str(self)


class Displayed:
    """Subclasses give `_sections`: paragraphs and grids, the first of them a title."""

    _hints: ClassVar[dict[str, str]] = {}

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            raise no_attribute(self, name, self._hints)

    def _sections(self) -> list[str | Grid]:
        raise NotImplementedError

    def summary(self) -> str:
        """A short description, as text."""
        return Text("\n\n".join(part if isinstance(part, str) else part.text() for part in self._sections()))

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        title, *rest = self._sections()
        parts = (
            f'<pre style="white-space: pre-wrap">{as_html(part)}</pre>' if isinstance(part, str) else part.html()
            for part in rest
        )
        return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{as_html(str(title))}</b></p>{"".join(parts)}</div>'


def frame(columns: dict[str, Any], backend: str, index: str | None = None) -> Any:
    """A pandas, Polars or Arrow table. Only pandas has an index."""
    import narwhals as nw

    table = nw.from_dict(columns, backend=backend).to_native()  # type: ignore[arg-type]
    return table.set_index(index) if index and backend == "pandas" else table
