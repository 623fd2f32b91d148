"""Decides who may see and who may act, before any page is made."""

import hmac
from ipaddress import ip_address

from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import Request

from compactd.errors import InvalidSetting

COOKIE = "compactd_dashboard"
SHORTEST_TOKEN = 16
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}


class Access(Struct, frozen=True):
    token: str | None = None
    read_only: bool = False
    show_text: bool = False

    def check_listening_on(self, host: str) -> None:
        if self.token is not None and len(self.token) < SHORTEST_TOKEN:
            raise InvalidSetting(f"the dashboard's token must have at least {SHORTEST_TOKEN} characters")
        if not (self.token or _is_loopback(host)):
            raise InvalidSetting(
                f"other machines could reach a dashboard on {host!r}, so it needs a token; "
                "set COMPACTD_TOKEN, for example to the output of `openssl rand -hex 16`"
            )

    def cookie_for(self, token: str) -> str | None:
        """What a browser keeps in place of the token. None if this is not the token."""
        if not (self.token and _same(token, self.token)):
            return None
        return hmac.new(token.encode(errors="replace"), COOKIE.encode(), "sha256").hexdigest()

    def admits(self, request: Request) -> bool:
        if not self.token:
            return True
        cookie = self.cookie_for(self.token) or ""
        return self._has_bearer(request) or _same(request.cookies.get(COOKIE, ""), cookie)

    def check_host(self, request: Request) -> None:
        """A site can point its own name at 127.0.0.1. With a token, any name will do, as it gains nothing."""
        host = request.headers.get("host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not (self.token or _is_loopback(name)):
            raise HTTPException(421, "Open the dashboard as localhost. To use another name, give it a token.")

    def check_origin(self, request: Request) -> None:
        """Browsers set these headers themselves, and no page can forge them."""
        headers = request.headers
        if site := headers.get("sec-fetch-site"):
            ours = site == "same-origin"
        elif origin := headers.get("origin"):
            ours = origin.partition("://")[2] == headers.get("host")
        else:
            ours = self._has_bearer(request)
        if not ours:
            raise HTTPException(
                403, "An action must come from the dashboard's own pages, or carry its token or its Origin."
            )

    def _has_bearer(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and self.cookie_for(token) is not None


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
