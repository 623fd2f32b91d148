"""Makes each recorded call again, through the in-process host."""

from collections.abc import Iterator, Mapping

from compactd import Client, Policy
from compactd._requests import usage_of
from compactd.errors import CompactdError
from compactd.marks import MARK
from compactd.wire import IN_PROCESS
from compactd_ops.replay.billing import Bill, uses_long_cache
from compactd_ops.replay.quotes import missed, quotes_by_call, reply_in, text_of
from compactd_ops.replay.results import AS_RECORDED, Score
from compactd_ops.transcripts import Transcript
from compactd_ops.transcripts.records import Json
from compactd_service.models import model_named
from compactd_service.tokens import count

# The recording goes through the engine too, so that every row is measured alike.
_ONLY_COUNT = Policy(ceiling=10**9, window=10**10, max_result_chars=10**10, cold_rewrites=False)
_SECONDS_BETWEEN_UNTIMED_CALLS = 10.0


class Player:
    def __init__(self, transcript: Transcript, model: str | None = None) -> None:
        self._transcript = transcript
        self._model = model
        self._long_cache = uses_long_cache(transcript)
        self._quotes = quotes_by_call(transcript)

    def scores(self, policies: Mapping[str, Policy]) -> list[Score]:
        whole = [self._play(name, policy, self._histories()) for name, policy in policies.items()]
        return [self._play(AS_RECORDED, _ONLY_COUNT, self._recorded_views()), *whole]

    def _histories(self) -> Iterator[list[Json]]:
        return (self._transcript.history[: call.length] for call in self._transcript.calls)

    def _recorded_views(self) -> Iterator[list[Json]]:
        for history in self._histories():
            done = [
                compaction for compaction in self._transcript.compactions if compaction.length <= len(history)
            ]
            yield [*done[-1].replacement, *history[done[-1].length :]] if done else history

    def _play(self, name: str, policy: Policy, histories: Iterator[list[Json]]) -> Score:
        transcript = self._transcript
        score, bill = Score(name), Bill(self._long_cache)
        sent: list[Json] = []
        texts = [text_of([transcript.request.get(field) for field in ("system", "instructions", "tools")])]
        now = next((call.time for call in transcript.calls if call.time is not None), 0.0)
        with Client(IN_PROCESS) as client:
            session = client.session("replay", policy)
            for index, (call, history) in enumerate(zip(transcript.calls, histories, strict=True)):
                now = now + _SECONDS_BETWEEN_UNTIMED_CALLS if call.time is None else call.time
                request = self._request(history, call.model)
                try:
                    prepared = session.prepare(request, now=now, format=policy.format or transcript.format)
                except CompactdError as error:
                    raise CompactdError(f"{name}, call {index + 1}: {error}") from error

                view, size = prepared.request[transcript.history_key], prepared.report.size
                extends = view[: len(sent)] == sent
                if not extends:
                    del texts[1:]
                texts += map(text_of, view[len(texts) - 1 :])
                sent = view

                model = model_named(request.get("model") or "")
                output = self._output(index, model.ratio)
                read = bill.charge(model, size=size, output=output, now=now, extends=extends)
                # The recorded prompt size was another view's. The reply's size holds for any view, and
                # tells the engine of thinking that the file does not show.
                usage = {
                    "input_tokens": size - read,
                    "cache_read_input_tokens": read,
                    "output_tokens": output,
                }
                prepared.observe({"usage": usage})

                quotes = self._quotes[index]
                score.sizes.append(size)
                score.cached_tokens += read
                score.rewrites += not extends
                score.lines_quoted += len(quotes.lines)
                score.names_quoted += len(quotes.names)
                score.lines_missed += missed(quotes.lines, texts)
                score.names_missed += missed(quotes.names, texts)
        score.calls, score.tokens, score.peak = (
            len(score.sizes),
            sum(score.sizes),
            max(score.sizes, default=0),
        )
        score.usd = bill.usd
        return score

    def _request(self, history: list[Json], recorded_model: str | None) -> Json:
        transcript = self._transcript
        request = {**transcript.request, transcript.history_key: history}
        if model := self._model or recorded_model:
            request["model"] = model
        if transcript.format == "anthropic":
            request[MARK] = {"type": "ephemeral", "ttl": "1h" if self._long_cache else "5m"}
        return request

    def _output(self, index: int, ratio: float) -> int:
        history, calls = self._transcript.history, self._transcript.calls
        if usage := usage_of(calls[index]):
            return usage.output
        end = calls[index + 1].length if index + 1 < len(calls) else len(history)
        return round(ratio * count(text_of(reply_in(history[calls[index].length : end]))))
