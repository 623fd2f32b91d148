"""Opens Redis from a URL, the same way for every role."""

from functools import cache
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
import redis.asyncio
from redis.asyncio.retry import Retry as AsyncRetry
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from compactd.errors import InvalidSetting

_SENTINEL_PORT = 26379


def connect(url: str, **options: Any) -> redis.Redis:
    """Never retries by itself: each caller has a deadline of its own."""
    opened: redis.Redis = _open(redis, url, {"retry": Retry(NoBackoff(), 0), **options})
    return opened


def connect_async(url: str, **options: Any) -> redis.asyncio.Redis:
    opened: redis.asyncio.Redis = _open(redis.asyncio, url, {"retry": AsyncRetry(NoBackoff(), 0), **options})
    pool: Any = opened.connection_pool
    sentinels = pool.sentinel_manager.sentinels if hasattr(pool, "sentinel_manager") else []
    for each in (pool, *(sentinel.connection_pool for sentinel in sentinels)):
        each.connection_class = _safe_on_uvloop(each.connection_class)
    return opened


@cache
def _safe_on_uvloop(connection_class: Any) -> type:
    """A write to a reset connection is a RuntimeError on uvloop, and redis-py lets that through."""

    class Connection(connection_class):  # type: ignore[misc]
        async def send_packed_command(self, command: Any, check_health: bool = True) -> None:
            try:
                await super().send_packed_command(command, check_health)
            except RuntimeError as error:
                raise redis.ConnectionError("the connection was closed") from error

    return Connection


def _open(library: Any, url: str, options: dict[str, Any]) -> Any:
    try:
        if "decode_responses" in url:
            raise ValueError("compactd stores bytes, so leave decode_responses out of it")
        if url.startswith("rediss"):  # before version 6, redis-py accepts any host's certificate by default
            options["ssl_check_hostname"] = "ssl_cert_reqs=none" not in url
        if "+sentinel://" in url:
            return _through_sentinel(library, url, options)
        # redis-py would cap the pool, and each waiting call holds a connection.
        client = library.Redis.from_url(url, max_connections=2**31, **options)
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # a wrong option shows now, not at the first call
    except (TypeError, ValueError, AttributeError) as error:
        raise InvalidSetting(f"url {displayed(url)!r} cannot be used: {_cause(url, error)}") from None
    return client


def _cause(url: object, error: Exception) -> str:
    # A password with an unescaped "/" or "#" is read as the port, and would be quoted by the error.
    return "check its form, and percent-encode the password" if "@" in str(url) else str(error)


def _through_sentinel(library: Any, url: str, options: dict[str, Any]) -> Any:
    """redis[s]+sentinel://[user:password@]host[:port][,host[:port]]/service[/db][?sentinel_password=...]"""
    parts = urlsplit(url)
    login, at, hosts = parts.netloc.rpartition("@")
    service, _, db = parts.path.strip("/").partition("/")
    if not service:
        raise ValueError("it names no Sentinel service, as in redis+sentinel://host:26379/mymaster")
    scheme = parts.scheme.removesuffix("+sentinel")
    settings = parse_url(f"{scheme}://{login}{at}master/{db}?{parts.query}")  # type: ignore[no-untyped-call]
    del settings["host"]
    if settings.pop("connection_class", None):
        settings["ssl"] = True
    for_sentinels = {key: value for key, value in (options | settings).items() if key.startswith("ssl")}
    for name in ("username", "password"):
        for_sentinels[name] = settings.pop(f"sentinel_{name}", None)
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinel = library.Sentinel(
        [(address.hostname, address.port or _SENTINEL_PORT) for address in addresses],
        sentinel_kwargs={**for_sentinels, "socket_timeout": 0.3, "retry": options["retry"]},
    )
    return sentinel.master_for(unquote(service), max_connections=2**31, **{**options, **settings})


def trouble(url: object, error: Exception) -> str:
    """Redis's refusals name a command or a user, and never a password."""
    refusals = redis.AuthenticationError, redis.ResponseError
    how = "refuses" if isinstance(error, refusals) else "does not answer"
    return f"Redis at {displayed(url)} {how} ({type(error).__name__}: {str(error).rstrip('.'):.200})"


def displayed(url: object) -> str:
    """The URL without its login or options, for logs and errors."""
    scheme, separator, rest = str(url).rpartition("://")
    return scheme.partition(":")[0] + separator + rest.rpartition("@")[2].partition("?")[0]
