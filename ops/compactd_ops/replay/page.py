"""A replay as one HTML file, with no script and nothing to fetch."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files
from math import ceil, floor, log10

from compactd_ops.figures import counted
from compactd_ops.replay import table
from compactd_ops.replay.results import Replayed, Score, totals

_WIDTH, _HEIGHT = 960, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 14, 10, 26
_COLOURS = 6  # page.css has this many for policies, and one for the recording


def render(sessions: Sequence[Replayed], problems: Sequence[str]) -> str:
    recorded, *policies = total = totals(sessions)
    largest_first = sorted(sessions, key=lambda session: -session.scores[0].tokens)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>compactd replay</title>
<style>{files(__package__).joinpath("page.css").read_text()}</style>
<main>
<header><p class="brand">compactd replay</p><h1>What compaction would have saved</h1>
<p>{counted(len(sessions), "session")}, {counted(recorded.calls, "model call")}</p></header>
{_problems(problems)}
<div class="cards">{"".join(_card(row, score, recorded) for row, score in enumerate(policies, 1))}</div>
<section><h2>All sessions</h2>{_table(total)}
{"".join(f'<p class="note">{escape(note)}</p>' for note in table.footnotes(sessions, recorded))}
<p class="note">The agent is a recording: this shows what it could have seen, not what it would have done.</p>
</section>
{"".join(map(_session, largest_first))}
</main>
</html>
"""


def _colour(row: int) -> str:
    return f"policy-{(row - 1) % _COLOURS}" if row else "recorded"


def _problems(problems: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(problem)}</li>" for problem in problems)
    return f'<section class="problems"><h2>Not included</h2><ul>{items}</ul></section>' if items else ""


def _card(row: int, score: Score, recorded: Score) -> str:
    if recorded.usd and score.usd is not None:
        change, what = score.usd / recorded.usd - 1, "cost"
        detail = f"{table.dollars(score.usd)} instead of {table.dollars(recorded.usd)}"
    else:
        change, what = score.tokens / recorded.tokens - 1, "tokens"
        detail = f"{table.short(score.tokens)} instead of {table.short(recorded.tokens)}"
    missed = f"{table.share(score.lines_missed, score.lines_quoted)} of quoted lines out of view"
    return (
        f'<section class="card {_colour(row)}"><h2><i></i>{escape(score.policy)}</h2>'
        f'<p class="figure">{change:+z.0%} <small>{what}</small></p>'
        f"<p>{detail}<br>{missed if score.lines_quoted else 'No lines were quoted'}</p></section>"
    )


def _table(scores: Sequence[Score]) -> str:
    head = "".join(f'<th scope="col">{heading}</th>' for heading in table.HEADINGS)
    body = "".join(
        f'<tr><th scope="row" class="{_colour(row)}"><i></i>{escape(policy)}</th>'
        f"{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
        for row, (policy, *cells) in enumerate(table.rows(scores))
    )
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _session(session: Replayed) -> str:
    facts = filter(None, [session.model, counted(session.scores[0].calls, "call")])
    return (
        f'<section><h2>{escape(session.name)}</h2><p class="note">{escape(" · ".join(facts))}'
        f" · tokens in each request</p>{_chart(session.scores)}{_table(session.scores)}</section>\n"
    )


def _step(span: int, most: int) -> int:
    """A round distance between ticks, giving no more than `most` of them."""
    power: int = 10 ** max(floor(log10(max(span, 1) / most)), 0)
    return next(power * factor for factor in (1, 2, 5, 10) if span <= power * factor * most)


def _chart(scores: Sequence[Score]) -> str:
    calls, peak = scores[0].calls, max(1, *(score.peak for score in scores))
    rise, run = _step(peak, 5), _step(calls, 10)
    top = ceil(peak / rise) * rise

    def x(call: int) -> str:
        return f"{_LEFT + (_WIDTH - _LEFT - _RIGHT) * call / calls:.1f}"

    def y(tokens: int) -> str:
        return f"{_TOP + (_HEIGHT - _TOP - _BOTTOM) * (1 - tokens / top):.1f}"

    marks = [
        f'<line x1="{x(0)}" x2="{x(calls)}" y1="{y(tokens)}" y2="{y(tokens)}"/>'
        f'<text x="{_LEFT - 8}" y="{y(tokens)}" dy="4" text-anchor="end">{table.short(tokens)}</text>'
        for tokens in range(0, top + 1, rise)
    ]
    marks += [
        f'<text x="{x(call)}" y="{_HEIGHT - 6}" text-anchor="middle">{call or "call"}</text>'
        for call in range(0, calls + 1, run)
    ]
    for row, score in enumerate(scores):
        points = " ".join(f"{x(call)},{y(size)}" for call, size in enumerate([0, *score.sizes]))
        if not row:
            marks.append(f'<polygon class="recorded" points="{points} {x(calls)},{y(0)}"/>')
        title = f"<title>{escape(score.policy)}</title>"
        marks.append(f'<polyline class="{_colour(row)}" points="{points}">{title}</polyline>')
    return (
        f'<div class="scroll"><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" '
        f'aria-label="The size of each request under each policy">{"".join(marks)}</svg></div>'
    )
