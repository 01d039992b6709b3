"""The first unread rows of a result, as an HTML table."""

import html
from collections.abc import Iterable

from plait import embedded
from plait.driver import conversion, values
from plait.driver.result import Result
from plait.engine.items import EXPLAINED
from plait.wording import visible

_ROWS = 20
_CHARACTERS = 200
# Notebooks would otherwise set whatever stands between two dollar signs as a formula.
_NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


def html_of(result: Result) -> str:
    if result.header.columns == EXPLAINED and result.unread == 1:
        plan = visible(str(result.peek(1).column(1)[0].as_py()), keeping="\n")
        return f'<pre class="{_NO_FORMULAS}">{html.escape(plan)}</pre>'
    rows = _texts(result)
    sides = ["right" if type_ == values.NUMBER else "left" for _, type_ in result.header.columns]

    def line(tag: str, cells: Iterable[str]) -> str:
        styled = (
            f'<{tag} style="text-align: {side}; white-space: pre-wrap">{cell}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(styled)}</tr>"

    head = line("th", (f"{_text(name)}<br><small>{_text(type_)}</small>" for name, type_ in result.header.columns))
    body = "".join(line("td", ("<i>NULL</i>" if it is None else _text(it) for it in row)) for row in rows[:_ROWS])
    return (
        f'<div class="{_NO_FORMULAS}"><table><thead>{head}</thead><tbody>{body}</tbody></table>'
        f"<p><small>{_summary(result)}</small></p></div>"
    )


def _texts(result: Result) -> list[tuple[str | None, ...]]:
    """DuckDB writes the values, as Python's types cannot hold them all. One row more tells whether any follow."""
    table = conversion.numbered(result.peek(_ROWS + 1))
    texts = (
        f"left(CAST(CAST(c{place} AS {type_}) AS VARCHAR), {_CHARACTERS + 1})"
        for place, (_, type_) in enumerate(result.header.columns)
    )
    with embedded.translating(), embedded.scratch(timezone=result.timezone) as cursor:
        return cursor.from_arrow(table).project(", ".join(texts)).fetchall()


def _summary(result: Result) -> str:
    unread, missing = result.unread, result.header.report.missing
    kind = f"{'unread ' * (unread < result.rows_seen)}row{'s' * (unread != 1)}"
    count = f"{'' if result.is_complete else 'at least '}{unread:,} {kind}"
    summary = f"The first {_ROWS} of {count}." if unread > _ROWS else f"{count}."
    return summary + (f" <b>Partial result, without {', '.join(map(_text, missing))}.</b>" if missing else "")


def _text(text: str) -> str:
    shown = text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…"
    return html.escape(visible(shown, keeping="\t\n"))
