"""The demo, as a terminal shows it."""

from rich.console import Console
from rich.text import Text

from compactd.report import REASONS
from compactd_ops.demo.story import Call, Ending

_BAR = 24
_EVERY = 8  # calls between two ordinary rows


class Screen:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, soft_wrap=True)

    def say(self, text: str, style: str = "") -> None:
        self._console.print(text, style=style)

    def begin(self, stack: str, ceiling: int) -> None:
        self.say(f"A generated coding agent works under a ceiling of {ceiling:,} tokens.", "bold")
        self.say(f"{stack} No model is called.\n")
        self.say(f"call  {'view, against the ceiling':<{_BAR + 8}}  history   cost  uncompacted", "dim")

    def show(self, event: Call | Ending) -> None:
        if isinstance(event, Ending):
            self._end(event)
        elif event.report.rewritten:
            self._rewrite(event)
        elif event.number % _EVERY == 0:
            self._row(event, "cyan")

    def _row(self, call: Call, colour: str) -> None:
        report = call.report
        filled = min(round(_BAR * report.size / report.ceiling), _BAR)
        figures = (
            f" {report.size:>7,}  {report.history_size:>7,}  ${call.usd:.2f}  ${call.uncompacted_usd:.2f}"
        )
        self._console.print(
            Text.assemble(
                f"{call.number:>4}  ", ("█" * filled, colour), ("·" * (_BAR - filled), "dim"), figures
            )
        )

    def _rewrite(self, call: Call) -> None:
        report = call.report
        if call.refusal:
            self.say(f"      Forced overflow: {call.refusal}", "red")
        if call.paused_minutes:
            self.say(f"      The person steps away for {call.paused_minutes} minutes.", "yellow")
        assert report.reason
        verb = "Recovered" if call.refusal else "Rewritten"
        self.say(f"      {verb}: {REASONS[report.reason]}.", "green")
        levels = ", ".join(f"{level} -{freed:,}" for level, freed in report.levels.items())
        self.say(f"      {levels}, working set +{report.carried:,}", "dim")
        self._row(call, "green")

    def _end(self, ending: Ending) -> None:
        saved = 1 - ending.usd / ending.uncompacted_usd
        self.say(f"\n{ending.calls} calls and {ending.rewrites} rewrites cost ${ending.usd:.2f}.", "bold")
        self.say(f"That is {saved:.0%} less than the ${ending.uncompacted_usd:.2f} of never compacting.")
        state = "still verbatim in" if ending.rule_kept else "MISSING from"
        self.say(f"\nThe rule from the first message is {state} the view:")
        self.say(f"  {ending.rule}", "cyan")
        state = "exactly as it was" if ending.recalled_exactly else "CHANGED"
        self.say(f'\nsession.recall("{ending.handle}") returns a result that left the view, {state}:')
        lines = ending.recalled.splitlines()
        self.say("\n".join([*lines[:2], f"     … {len(lines) - 2} more lines"]), "cyan")
