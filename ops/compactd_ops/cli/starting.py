"""What the commands that run roles do as they start."""

import sys

from compactd.errors import InvalidSetting
from compactd_ops.cli.terminal import print_json
from compactd_ops.roles import check_redis
from compactd_service import logs


def configure_logs(json: bool) -> None:
    logs.configure(as_json=json or not sys.stderr.isatty())


def required(url: str | None) -> str:
    if not url:
        raise InvalidSetting(
            "name a Redis with --url or COMPACTD_URL, or run `compactd up` for a private one"
        )
    return url


def checked_url(url: str | None) -> str:
    check_redis(url := required(url))
    return url


def announce(dashboard: str, private_url: str | None, json: bool) -> None:
    if json:
        print_json({"url": private_url, "dashboard": dashboard})
    else:
        print(f"The dashboard is at {dashboard}")
        if private_url:
            print(f"Point agents at compactd with\n\n  export COMPACTD_URL={private_url}\n")
    sys.stdout.flush()
