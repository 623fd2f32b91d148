"""Anthropic's Message Batches: a lot's calls are gathered, sent as one batch, and answered on a later try."""

from typing import TYPE_CHECKING, Any

from compactd.fingerprint import hashed
from compactd_workers.batch.lots import Bill, Lot, OpenLot, Submission
from compactd_workers.batch.money import BATCH_SHARE, add_to, hold, most_usd
from compactd_workers.summarizers import Completion, SummaryFailed
from compactd_workers.summarizers.base import guarded_call

if TYPE_CHECKING:
    from compactd_workers.summarizers.anthropic import AnthropicSummarizer

_MOST_CHARACTERS = 40 * 2**20  # the provider takes 256 MB, and JSON spends at most six bytes on one
_MOST_REQUESTS = 100_000
_TIMEOUT_SECONDS = 600


class Deferred(Exception):
    """The call will be answered by a batch."""


class MessageBatch:
    """A summarizer that answers from the lot's last batch, and notes what it lacks for the next."""

    def __init__(self, summarizer: "AnthropicSummarizer", lot: OpenLot) -> None:
        self.name, self.window = summarizer.name, summarizer.window
        self.bill = Bill()
        self._summarizer, self._lot, self._batches = summarizer, lot, summarizer.client.messages.batches
        self._tag = hashed(f"{lot.run} {lot.id}".encode()).hex()[:16]
        self._answers: dict[str, Completion | SummaryFailed] = {}
        self._wanted: dict[str, tuple[str, str, int]] = {}
        self._characters = 0

    async def complete(self, system: str, prompt: str, max_tokens: int) -> Completion:
        id = self._tag + hashed(prompt.encode(errors="replace")).hex()
        if isinstance(answer := self._answers.get(id), SummaryFailed):
            raise answer
        if answer:
            return answer
        if len(self._wanted) < _MOST_REQUESTS and self._characters + len(prompt) <= _MOST_CHARACTERS:
            self._wanted[id] = system, prompt, max_tokens
            self._characters += len(prompt)
        raise Deferred

    async def aclose(self) -> None:
        """The summarizer outlives the lot."""

    async def collect(self, *, cancel: bool) -> bool:
        """Reads the answers to what the lot has sent. False while the provider is still at work."""
        if (submission := self._lot.lot.submission) is None:
            return True
        with guarded_call(_TIMEOUT_SECONDS):
            ids = submission.batches or await self._lookalikes(submission)
            for id in ids:
                status = (await self._batches.retrieve(id)).processing_status
                if status == "in_progress" and cancel and submission.batches:
                    await self._batches.cancel(id)
                if status != "ended":
                    return False
            for id in ids:
                async for entry in await self._batches.results(id):
                    if entry.custom_id.startswith(self._tag):
                        self._answers[entry.custom_id] = self._read(entry.result)
        return True

    async def _lookalikes(self, submission: Submission) -> tuple[str, ...]:
        """The batch may have been made without its id coming back. Only the results tell which it is."""
        found = []
        async for batch in self._batches.list(limit=100):
            if batch.id == submission.newest_before:
                break
            counts = batch.request_counts
            ended = counts.succeeded + counts.errored + counts.canceled + counts.expired
            if counts.processing + ended == submission.requests:
                found.append(batch.id)
        return tuple(found)

    def _read(self, result: Any) -> Completion | SummaryFailed:
        if result.type != "succeeded":
            cause = f" ({result.error.error.type})" if result.type == "errored" else ""
            return SummaryFailed(f"its request in the batch ended as {result.type}{cause}", permanent=True)
        completion = self._summarizer.read(result.message, batched=True)
        add_to(self.bill, completion)
        return completion

    async def submit(self) -> None:
        """Sends as many of the wanted calls as the run can pay for."""
        lot, wanted = self._lot, list(self._wanted.items())
        with guarded_call(_TIMEOUT_SECONDS):
            newest = (await self._batches.list(limit=1)).data
        amounts = [BATCH_SHARE * most_usd(self.name, *call) for _, call in wanted]
        if not (calls := await hold(lot, amounts)):
            await lot.advance(Lot(lot.lot.names, needs_usd=amounts[0]))
            return
        requests: Any = [{"custom_id": id, "params": self._summarizer.params(*c)} for id, c in wanted[:calls]]
        before = newest[0].id if newest else ""
        await lot.advance(Lot(lot.lot.names, Submission(calls, before)))
        with guarded_call(_TIMEOUT_SECONDS):
            batch = await self._batches.create(requests=requests)
        await lot.advance(Lot(lot.lot.names, Submission(calls, before, (batch.id,))))
