"""Holds a run to its `max_usd`. A call first sets aside the most that it can cost, and settles after."""

from collections.abc import Sequence

import anyio

from compactd_service.models import Model, model_named, price
from compactd_workers.batch.lots import Bill, OpenLot
from compactd_workers.batch.runs import KEPT_SECONDS, run_keys
from compactd_workers.summarizers import Completion, Summarizer, SummaryFailed
from compactd_workers.summarizers.base import DEEP_THINKING_ALLOWANCE, THINKING_ALLOWANCE, allowance

BATCH_SHARE = 0.5
_FRAMING_TOKENS = 100
_WAIT_SECONDS = 0.1

_FORFEIT = """
local lost = redis.call('HGET', KEYS[3], ARGV[1])
if lost then
  redis.call('HINCRBYFLOAT', KEYS[1], 'unconfirmed_usd', lost)
  redis.call('HDEL', KEYS[3], ARGV[1])
end
"""

# KEYS: those of the run. ARGV: the lot's id, then what each call can cost.
# Returns how many of the calls may be made; 0 to wait for other lots to settle; -1 if the run has halted.
_HOLD = f"""#!lua flags=allow-oom
{_FORFEIT}
local run = redis.call('HMGET', KEYS[1], 'state', 'max_usd', 'usd', 'unconfirmed_usd')
if run[1] ~= 'running' then return -1 end
local left = (tonumber(run[2]) or math.huge) - (tonumber(run[3]) or 0) - (tonumber(run[4]) or 0)
local others = redis.call('HVALS', KEYS[3])
for _, held in ipairs(others) do left = left - held end
local sum, calls = 0, 0
while calls + 2 <= #ARGV and sum + ARGV[calls + 2] <= left do
  sum, calls = sum + ARGV[calls + 2], calls + 1
end
if calls > 0 then
  redis.call('HSET', KEYS[3], ARGV[1], sum)
  redis.call('EXPIRE', KEYS[3], {KEPT_SECONDS})
elseif #others == 0 then
  redis.call('HSET', KEYS[1], 'state', 'stopped', 'reason', 'the next call could have passed --max-usd')
  return -1
end
return calls
"""


class Halted(Exception):
    """The run is paused, stopped or cancelled, and pays for nothing more."""


def model_of(summarizer: str) -> Model:
    return model_named(summarizer.partition(":")[2])


def most_usd(summarizer: str, system: str, prompt: str, max_tokens: int) -> float:
    """No tokenizer makes more tokens than bytes, and no reply passes its allowance."""
    model = model_of(summarizer)
    written = len(system.encode()) + len(prompt.encode(errors="replace")) + _FRAMING_TOKENS
    thinking = DEEP_THINKING_ALLOWANCE if summarizer.startswith("openai:") else THINKING_ALLOWANCE
    output = allowance(model, max_tokens, thinking)
    return price(model, uncached=0, read=0, written=written, output=output) or 0.0


def add_to(bill: Bill, completion: Completion) -> Bill:
    bill.usd += completion.usd or 0
    bill.prompt_tokens += completion.usage.prompt
    bill.output_tokens += completion.usage.output
    return bill


async def hold(lot: OpenLot, amounts: Sequence[float]) -> int:
    """How many of these calls may be made. With none, ask again once other lots have settled."""
    calls: int = await lot.redis.eval(_HOLD, 4, *run_keys(lot.run), lot.id, *amounts)
    if calls < 0:
        raise Halted
    return calls


async def forfeit(lot: OpenLot) -> None:
    """What the lot still holds was for a call that may or may not have been billed."""
    await lot.redis.eval(f"#!lua flags=allow-oom\n{_FORFEIT}", 4, *run_keys(lot.run), lot.id)


class Metered:
    """A summarizer whose every call is within the run's means."""

    def __init__(self, summarizer: Summarizer, lot: OpenLot) -> None:
        self.name, self.window = summarizer.name, summarizer.window
        self._summarizer, self._lot = summarizer, lot

    async def complete(self, system: str, prompt: str, max_tokens: int) -> Completion:
        lot, most = self._lot, most_usd(self.name, system, prompt, max_tokens)
        while not await hold(lot, [most]):
            await anyio.sleep(_WAIT_SECONDS)
        try:
            completion = await self._summarizer.complete(system, prompt, max_tokens)
        except SummaryFailed as failure:
            refused = failure.permanent or failure.status is not None
            await (lot.advance(lot.lot, bill=Bill()) if refused else forfeit(lot))
            raise
        await lot.advance(lot.lot, bill=add_to(Bill(), completion))
        return completion

    async def aclose(self) -> None:
        """The summarizer outlives the lot."""
