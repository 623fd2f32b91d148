"""`compactd serve`, `worker` and `up`: the roles that run until they are stopped."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from compactd_ops.cli.dashboard import Host, Port, ReadOnly, ShowText, Token, port_number
from compactd_ops.cli.options import Json, Url
from compactd_ops.cli.starting import announce, checked_url, configure_logs
from compactd_ops.dashboard.guard import Access
from compactd_ops.dashboard.server import HOST, Dashboard
from compactd_ops.private_redis import PrivateRedis
from compactd_ops.roles import Keeper, Role, run_until_signalled
from compactd_service.server.replica import CACHE_BYTES, Replica
from compactd_workers.summarizers import summarizer_named
from compactd_workers.summarizing import DAILY_USD
from compactd_workers.worker import JOBS_AT_ONCE, Worker

_POSITIVE = validators.Number(gt=0)
_MB = 2**20

SummarizerName = Annotated[
    str | None,
    Parameter(help="anthropic:MODEL or openai:MODEL. With none, digests serve and no text goes to a model."),
]
SummarizerWindow = Annotated[
    int | None,
    Parameter(help="The summarizer's window, if compactd does not know the model.", validator=_POSITIVE),
]
DailyUsd = Annotated[
    float,
    Parameter(help="What a namespace may spend on summaries in a day.", validator=validators.Number(gte=0)),
]
CacheMb = Annotated[int, Parameter(help="Memory for hot sessions.", validator=_POSITIVE)]
RetentionDays = Annotated[
    float | None,
    Parameter(help="Delete sessions unused for this long. By default none are deleted.", validator=_POSITIVE),
]


def serve(
    *,
    url: Url = None,
    retention_days: RetentionDays = None,
    cache_mb: CacheMb = CACHE_BYTES // _MB,
    json: Json = False,
) -> None:
    """Run a replica of the service. Start as many as there are cores to spare, on any hosts.

    For example:

    ```
    compactd serve --url redis://localhost:6379
    COMPACTD_URL=rediss://cache.internal compactd serve --retention-days 30
    ```
    """
    configure_logs(json)
    run_until_signalled(
        [Replica(checked_url(url), cache_bytes=cache_mb * _MB, retention=_seconds(retention_days))]
    )


def worker(
    *,
    url: Url = None,
    summarizer: SummarizerName = None,
    summarizer_window: SummarizerWindow = None,
    daily_usd: DailyUsd = DAILY_USD,
    jobs: Annotated[int, Parameter(help="Jobs at once, for each queue.", validator=_POSITIVE)] = JOBS_AT_ONCE,
    json: Json = False,
) -> None:
    """Run a worker, which summarizes segments ahead of need.

    For example:

    ```
    compactd worker --url redis://localhost:6379
    compactd worker --url redis://localhost:6379 --summarizer anthropic:claude-haiku-5-5
    ```
    """
    configure_logs(json)
    model = summarizer_named(summarizer, window=summarizer_window) if summarizer else None
    run_until_signalled([Worker(checked_url(url), model, daily_usd=daily_usd, at_once=jobs)])


def up(
    *,
    url: Url = None,
    data: Annotated[
        Path | None, Parameter(help="The private Redis's folder. By default ~/.local/share/compactd.")
    ] = None,
    summarizer: SummarizerName = None,
    summarizer_window: SummarizerWindow = None,
    daily_usd: DailyUsd = DAILY_USD,
    retention_days: RetentionDays = None,
    host: Host = HOST,
    port: Port = None,
    token: Token = None,
    read_only: ReadOnly = False,
    show_text: ShowText = False,
    json: Json = False,
) -> None:
    """Run a replica, a worker and the dashboard. With no URL it starts a private Redis, which keeps its data.

    If no port is given and the usual one is taken, the dashboard takes another.

    For example:

    ```
    compactd up
    compactd up --summarizer anthropic:claude-haiku-5-5
    ```
    """
    configure_logs(json)
    model = summarizer_named(summarizer, window=summarizer_window) if summarizer else None
    with ExitStack() as stack:
        server = None if url else stack.enter_context(PrivateRedis(data or _data_folder(), durable=True))
        private = server.url if server else None
        url = checked_url(url or private)
        pages = Dashboard(url, Access(token, read_only, show_text), host, port_number(port))
        roles: list[Role] = [
            Worker(url, model, daily_usd=daily_usd),
            Replica(url, retention=_seconds(retention_days)),
            pages,
            *([Keeper(server)] if server else []),
        ]
        run_until_signalled(roles, lambda: announce(pages.address, private, json))


def _seconds(days: float | None) -> float | None:
    return days and days * 86_400


def _data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share") / "compactd"
