"""Decides which requests the console answers, and what a browser may do with the answers.

There are three secrets, all new at each start. The printed link's token buys the other two: a cookie, which lets a
browser read, and a form token, which lets it act. Browsers send a host's cookies to all of its ports, so the form token
is in no page that the cookie can fetch. The script keeps it in local storage, which belongs to one port.
"""

import hmac
import re
import secrets

from aiohttp import web
from aiohttp.typedefs import Handler

from sealspan.boundary.endpoint import is_loopback
from sealspan.console.pages import PageError

_HOST = re.compile(r"(?:\[([0-9a-f:]+)\]|([a-z0-9.]+))(?::([0-9]{1,5}))?")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With no-referrer, a form's Origin would be null.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_OPEN_THE_LINK = "Open the link that `sealspan console` printed, in this browser. It changes at each start."


class Guard:
    def __init__(self) -> None:
        self.token, self._session, self._form_token = (secrets.token_urlsafe(32) for _ in range(3))

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # Any port will do, as through an SSH tunnel: it is a foreign name that marks DNS rebinding.
        host = _HOST.fullmatch(request.headers.get("Host", "").lower())
        if not host or not is_loopback(host[1] or host[2]):
            raise PageError(403, "Wrong address", "The console answers only at localhost or a loopback address.")
        is_reading = request.method in ("GET", "HEAD")
        if not _is_from_here(request, f"http://{host[0]}", is_reading):
            raise PageError(403, "Refused", "Another site made this request. Use the console's own pages.")
        if is_reading and request.match_info.route.name == "asset":
            return await handler(request)

        cookie = f"sealspan_console_{host[3] or 80}"
        if is_reading and _same(request.query.get("token"), self.token):
            return self._sign_in(request, cookie)
        if not _same(request.cookies.get(cookie), self._session):
            raise PageError(401, "Sign in first", f"{_OPEN_THE_LINK} Then load this address again.")
        if is_reading and "token" in request.query:
            raise web.HTTPSeeOther(_without_token(request))
        if not is_reading and not _same((await request.post()).get("form_token"), self._form_token):
            raise PageError(403, "Nothing was done", f"{_OPEN_THE_LINK} Buttons need JavaScript and local storage.")
        return await handler(request)

    def _sign_in(self, request: web.Request, cookie: str) -> web.Response:
        response = web.Response(status=303, headers={"Location": f"{_without_token(request)}#form={self._form_token}"})
        # Lax, so that a link followed from an incident channel opens. No GET changes anything.
        response.set_cookie(cookie, self._session, httponly=True, samesite="Lax")
        return response


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


def _is_from_here(request: web.Request, origin: str, is_reading: bool) -> bool:
    """Other sites may link to a page. They may not fetch one, or post."""
    if request.headers.get("Origin", origin if is_reading else None) != origin:
        return False
    is_foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    return not is_foreign or request.headers.get("Sec-Fetch-Dest") == "document"


def _without_token(request: web.Request) -> str:
    # With two slashes at its start, a path would name another host.
    return "/" + str(request.rel_url.without_query_params("token")).lstrip("/")


def _same(given: object, secret: str) -> bool:
    return isinstance(given, str) and given.isascii() and hmac.compare_digest(given, secret)
