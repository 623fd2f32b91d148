"""`compactd demo`: the whole stack, with a sample agent that outgrows its window."""

import logging
import signal
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from cyclopts import Parameter, validators

from compactd import Client, Policy
from compactd.errors import InvalidSetting
from compactd.wire import IN_PROCESS
from compactd_ops.cli.exits import Exit
from compactd_ops.cli.options import Json
from compactd_ops.cli.starting import announce
from compactd_ops.cli.terminal import print_json
from compactd_ops.dashboard.guard import Access
from compactd_ops.dashboard.server import Dashboard
from compactd_ops.demo.screen import Screen
from compactd_ops.demo.story import Ending, tell
from compactd_ops.private_redis import PrivateRedis, redis_program
from compactd_ops.roles import STOP_SIGNALS, in_background
from compactd_service import logs
from compactd_service.server.replica import Replica
from compactd_service.tokens import load_vocabulary
from compactd_workers.worker import Worker


def demo(
    *,
    ceiling: Annotated[
        int, Parameter(help="The agent's ceiling.", validator=validators.Number(gte=20_000, lte=200_000))
    ] = 50_000,
    keep: Annotated[
        bool, Parameter(help="Keep running afterwards, with the dashboard.", show_default=False)
    ] = False,
    json: Json = False,
) -> Exit:
    """Watch a generated agent outgrow its window and keep going. Needs no key.

    Starts a private Redis, a replica and a worker, and stops them again. With no Redis installed, it does
    the same work in this process.

    For example:

    ```
    compactd demo
    compactd demo --keep
    compactd demo --ceiling 100000
    ```
    """
    if keep and not redis_program():
        raise InvalidSetting("--keep shows the dashboard, which needs Redis; install Redis 7 or Valkey")
    logs.configure(as_json=False, level=logging.WARNING)
    for number in STOP_SIGNALS:  # each unwinds as Ctrl-C does, so that Redis is stopped
        signal.signal(number, signal.default_int_handler)
    screen = Screen()
    with ExitStack() as stack:
        load_vocabulary(wait=5)
        if redis_program():
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="compactd-demo-")))
            url = stack.enter_context(PrivateRedis(folder)).url
            stack.enter_context(in_background(Replica(url), Worker(url)))
            about = "A private Redis, a replica and a worker are running."
        else:
            url, about = IN_PROCESS, "Redis is not installed, so everything runs in this process."
        session = stack.enter_context(Client(url)).session("demo", Policy(ceiling=ceiling))
        if not json:
            screen.begin(about, ceiling)
        for event in tell(session):
            (print_json if json else screen.show)(event)
        if keep:
            _keep_running(url, json)
    return (
        Exit.OK if isinstance(event, Ending) and event.rule_kept and event.recalled_exactly else Exit.FAILED
    )


def _keep_running(url: str, json: bool) -> None:
    # Agents that are pointed at this Redis bring real conversations, so text stays hidden here too.
    pages = Dashboard(url, Access())
    with in_background(pages), suppress(KeyboardInterrupt):
        if not json:
            print("\nIt keeps running until Ctrl-C, and then forgets everything.")
        announce(pages.address, url, json)
        while True:
            signal.pause()
