"""`compactd dashboard`, and the flags that `up` shares with it."""

from typing import Annotated

from cyclopts import Parameter

from compactd.errors import InvalidSetting
from compactd_ops.cli.options import Json, Url
from compactd_ops.cli.starting import announce, configure_logs, required
from compactd_ops.dashboard.guard import Access
from compactd_ops.dashboard.server import HOST, PORT, Dashboard
from compactd_ops.roles import run_until_signalled

Host = Annotated[str, Parameter(help="Where the dashboard listens. Beyond loopback it needs a token.")]
Port = Annotated[str | None, Parameter(help=f"The dashboard's port, by default {PORT}. 0 takes a free one.")]
Token = Annotated[
    str | None, Parameter(help="What visitors must give. Prefer the variable: `ps` shows flags to everyone.")
]
ReadOnly = Annotated[bool, Parameter(help="Refuse every action in the dashboard.", show_default=False)]
ShowText = Annotated[bool, Parameter(help="Show conversation text in the dashboard.", show_default=False)]


def dashboard(
    *,
    url: Url = None,
    host: Host = HOST,
    port: Port = None,
    token: Token = None,
    read_only: ReadOnly = False,
    show_text: ShowText = False,
    json: Json = False,
) -> None:
    """Serve the operator's pages, `/metrics` and `/healthz`. It starts even while Redis is down.

    For example:

    ```
    compactd dashboard --url redis://localhost:6379
    COMPACTD_TOKEN=$(openssl rand -hex 16) compactd dashboard --host 0.0.0.0 --read-only
    ```
    """
    configure_logs(json)
    number = port_number(port)
    role = Dashboard(
        required(url), Access(token, read_only, show_text), host, PORT if number is None else number
    )
    run_until_signalled([role], lambda: announce(role.address, None, json))


def port_number(port: str | None) -> int | None:
    # Kubernetes sets COMPACTD_PORT=tcp://... in every pod beside a Service that is named compactd.
    if not port or port.startswith("tcp://"):
        return None
    if not (port.isdecimal() and len(port) <= 5 and int(port) <= 65_535):
        raise InvalidSetting(f"--port must be a number up to 65535, not {port!r:.40}")
    return int(port)
