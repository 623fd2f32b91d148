"""The routes. Each page is one function that returns a record, which is served as HTML and as JSON."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl, urlencode

import jinja2
from markupsafe import Markup, escape
from msgspec import Meta, Struct, ValidationError, convert, json, to_builtins
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from compactd.errors import CompactdError
from compactd_ops import figures
from compactd_ops.dashboard import guard, listings
from compactd_ops.dashboard.actions import Actions, AnyAction, log
from compactd_ops.dashboard.health import unreachable
from compactd_ops.dashboard.metrics import exposition
from compactd_ops.dashboard.overview import PeriodName, overview
from compactd_ops.dashboard.session import LEVEL_COLOURS, SessionReader
from compactd_service.logs import where_raised
from compactd_service.store.job_lists import JobState
from compactd_service.store.queues import QueueName
from compactd_service.store.reconnect import REDIS_TROUBLE
from compactd_service.store.sessions import Store

T = TypeVar("T")

_HERE = Path(__file__).parent
_LONGEST_FORM = 16_384
_OPEN_PATHS = ("/healthz", "/login")
_Place = Annotated[int, Meta(ge=0, le=10**9)]


class Query(Struct, omit_defaults=True):
    period: PeriodName = "hour"
    queue: QueueName = "live"
    state: JobState = "queued"
    q: str = ""
    namespace: str = ""
    id: str = ""
    call: _Place = 0
    after: str = ""
    offset: _Place = 0


class Site:
    def __init__(self, store: Store, shown_url: str, access: guard.Access) -> None:
        self._redis, self._shown_url, self._access = store.redis, shown_url, access
        self._templates, self.actions = _templates(), Actions(store)
        redis, reader = store.redis, SessionReader(store, access.show_text)
        pages: dict[str, Callable[[Query], Awaitable[Struct]]] = {
            "overview": lambda q: overview(redis, q.period),
            "jobs": lambda q: listings.jobs(redis, q.queue, q.state, q.q, q.offset),
            "workers": lambda _: listings.everyone(redis),
            "runs": lambda _: listings.runs(redis),
            "sessions": lambda q: listings.sessions(redis, q.namespace, q.id, q.after, q.offset),
            "session": lambda q: reader.session(q.namespace, q.id, q.offset),
            "rewrite": lambda q: reader.rewrite(q.namespace, q.id, q.call, q.offset),
        }
        self.app = Starlette(
            routes=[
                *(
                    Route(path, partial(self._page, name, read))
                    for name, read in pages.items()
                    for path in ("/" if name == "overview" else f"/{name}", f"/api/{name}")
                ),
                Route("/api/actions", self._act, methods=["POST"]),
                Route("/login", self._login, methods=["POST"]),
                Route("/metrics", self._metrics),
                Route("/healthz", self._healthz),
                Mount("/static", StaticFiles(directory=_HERE / "static")),
            ],
            middleware=[Middleware(BaseHTTPMiddleware, dispatch=self._guarded)],
            exception_handlers={HTTPException: self._refusal},
        )

    async def _guarded(self, request: Request, answer: RequestResponseEndpoint) -> Response:
        path = request.scope["path"]
        is_static = path.startswith("/static/")
        try:
            self._access.check_host(request)
            if not (is_static or path in _OPEN_PATHS or self._access.admits(request)):
                raise HTTPException(401, "This dashboard needs its token.")
            if request.method == "POST":
                self._access.check_origin(request)
            response = await answer(request)
        except Exception as error:
            response = await self._refusal(request, error)
        response.headers.update(guard.HEADERS)
        response.headers["cache-control"] = "no-cache" if is_static else "no-store"
        return response

    async def _refusal(self, request: Request, error: Exception) -> Response:
        fix = ""
        if isinstance(error, HTTPException):
            status, message = error.status_code, error.detail
        elif isinstance(error, REDIS_TROUBLE):
            check = unreachable(self._shown_url, error)
            status, message, fix = 503, check.finding, check.fix
        elif isinstance(error, CompactdError):
            status, message = 409, str(error)
        else:
            log.error("page_failed", error=type(error).__name__, where=where_raised(error))
            status, message = 500, f"The dashboard failed with {type(error).__name__}. Its log says where."
        if request.scope["path"].startswith(("/api/", "/metrics")):
            response = _json({"error": message}, status)
        else:
            template = "login" if status == 401 else "error"
            response = self._html(request, template, status, message=message, fix=fix)
        if status == 401:
            response.headers["www-authenticate"] = "Bearer"
        return response

    def _html(self, request: Request, template: str, status: int, **values: Any) -> Response:
        text = self._templates.get_template(f"{template}.html").render(
            path=request.scope["path"], status=status, access=self._access, **values
        )
        return HTMLResponse(text.encode(errors="replace"), status)

    async def _page(
        self, name: str, read: Callable[[Query], Awaitable[Struct]], request: Request
    ) -> Response:
        query = _parsed(request.query_params, Query)
        page = await read(query)
        if request.scope["path"].startswith("/api/"):
            return _json(page)
        return self._html(request, name, 200, page=page, query=query, asked=to_builtins(query))

    async def _act(self, request: Request) -> Response:
        if self._access.read_only:
            raise HTTPException(403, "This dashboard is read-only.")
        action: Any = AnyAction
        changed = await self.actions.take(_parsed(await _form(request), action))
        return _json({"changed": changed}, 202 if changed is None else 200)

    async def _login(self, request: Request) -> Response:
        cookie = self._access.cookie_for((await _form(request)).get("token", ""))
        if cookie is None:
            log.warning("login_refused")
            raise HTTPException(401, "That is not the token.")
        response = RedirectResponse("/", 303)
        is_secure = request.headers.get("origin", "").startswith("https:")  # a proxy may have ended the TLS
        response.set_cookie(guard.COOKIE, cookie, httponly=True, samesite="lax", secure=is_secure)
        return response

    async def _metrics(self, _: Request) -> Response:
        return Response(await exposition(self._redis), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def _healthz(self, _: Request) -> Response:
        try:
            await self._redis.ping()
        except REDIS_TROUBLE:
            return _json({"status": "Redis does not answer"}, 503)
        return _json({"status": "ok"})


def _json(value: object, status: int = 200) -> Response:
    return Response(json.encode(value), status, media_type="application/json")


def _parsed(fields: Mapping[str, str], shape: type[T]) -> T:
    try:
        return convert(dict(fields), shape, strict=False)
    except ValidationError as error:
        raise HTTPException(400, f"The request cannot be read: {error!s:.200}.") from None


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _LONGEST_FORM:
            raise HTTPException(413, f"A form may hold {_LONGEST_FORM:,} bytes.")
    return dict(parse_qsl(body.decode(errors="replace")))


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    shown = ("whole", "counted", "brief", "usd", "megabytes", "duration", "ago", "timestamp")
    environment.filters |= {name: getattr(figures, name) for name in shown}
    environment.filters |= {"json": lambda value: json.encode(value).decode(), "with_code": _with_code}
    environment.globals |= {"link": _link, "level_colours": LEVEL_COLOURS}
    return environment


def _link(path: str, *queries: Mapping[str, object], **fields: object) -> str:
    merged = {name: value for query in (*queries, fields) for name, value in query.items()}
    query = urlencode({name: value for name, value in merged.items() if value})
    return f"{path}?{query}" if query else path


def _with_code(text: str) -> Markup:
    """Sets what stands between backticks as code."""
    pieces = enumerate(text.split("`"))
    return Markup().join(Markup("<code>%s</code>") % piece if n % 2 else escape(piece) for n, piece in pieces)
