"""Requests for approval.

The list grows by itself and has no buttons. A decision is made on a page that shows one request and never changes to
another, and its form carries the digest of everything shown, which is what the key signs.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
from aiohttp import web

from sealspan.boundary.approver import DEFAULT_VALIDITY, Approvals, ListedRequest
from sealspan.console.pages import PageError, render
from sealspan.errors import SealspanError
from sealspan.journal.approvals import MAX_ATTEMPTS
from sealspan.journal.note import Signer
from sealspan.times import parse_duration

OPEN = ("pending", "approved")
_GONE = "It was withdrawn or replaced, or was settled long ago. Look at the list of approvals again."
_ADVICE = "Check that `sealspan serve` is running, and that --endpoint and SEALSPAN_TOKEN are right."


@dataclass(frozen=True)
class Approver:
    receiver: Approvals
    key: Signer


class ApprovalPages:
    def __init__(self, approver: Approver | None) -> None:
        self._approver = approver

    def routes(self) -> list[web.RouteDef]:
        one = "/approvals/{id}"
        return [web.get("/approvals", self._list), web.get(one, self._show), web.post(one, self._decide)]

    async def live(self) -> dict[str, Any]:
        """What open pages ask for every few seconds."""
        if not self._approver:
            return {}
        try:
            return {"requests": {listed.id: listed.status for listed in await self._requests()}}
        except PageError as error:
            return {"problem": str(error)}

    async def _list(self, request: web.Request) -> web.Response:
        if not self._approver:
            return render("no_approver.html")
        shows_all, requests, problem = "all" in request.query, [], None
        try:
            requests = [listed for listed in await self._requests() if shows_all or listed.status in OPEN]
        except PageError as error:
            problem = str(error)  # The page still polls, and fills once the receiver is back.
        return self._render("approvals.html", requests=requests, shows_all=shows_all, problem=problem)

    async def _show(self, request: web.Request) -> web.Response:
        return self._request_page(await self._find(request))

    async def _decide(self, request: web.Request) -> web.Response:
        listed, form = await self._find(request), await request.post()
        if form.get("shown") != listed.shown.digest():
            raise PageError(
                409, "Nothing was signed", "The request is not the one that the page showed. Load it again."
            )
        try:
            await asyncio.to_thread(_sign, self._required(), listed, {name: str(form[name]) for name in form})
        except SealspanError as error:
            return self._request_page(await self._find(request), status=409, refusal=str(error))
        raise web.HTTPSeeOther(f"/approvals/{listed.id}")

    def _required(self) -> Approver:
        if not self._approver:
            raise PageError(404, "No approver's key", "Start the console with --approver-key FILE to decide requests.")
        return self._approver

    async def _requests(self) -> list[ListedRequest]:
        receiver = self._required().receiver
        try:
            return await asyncio.to_thread(receiver.requests)
        except SealspanError as error:
            raise PageError(503, "The receiver did not list its requests", f"{error}. {_ADVICE}") from None

    async def _find(self, request: web.Request) -> ListedRequest:
        """Never by an action's id, under which the request can change."""
        for listed in await self._requests():
            if listed.id == request.match_info["id"]:
                return listed
        raise PageError(404, "No such request", _GONE)

    def _request_page(self, listed: ListedRequest, status: int = 200, refusal: str | None = None) -> web.Response:
        validity = int(min(DEFAULT_VALIDITY, timedelta(seconds=listed.shown.approval_seconds)).total_seconds())
        return self._render(
            "request.html",
            status=status,
            listed=listed,
            fields=msgspec.structs.asdict(listed.shown),
            validity=f"{validity}s" if validity % 60 else f"{validity // 60}m",
            max_attempts=MAX_ATTEMPTS,
            refusal=refusal,
        )

    def _render(self, template: str, **values: Any) -> web.Response:
        return render(template, approver=self._required().key.verifier.name, seconds_until=_seconds_until, **values)


def _sign(approver: Approver, listed: ListedRequest, form: Mapping[str, str]) -> None:
    match form.get("decision"):
        case "approve":
            try:
                attempts = int(form.get("attempts", ""))
            except ValueError:
                raise SealspanError("the number of attempts must be a whole number") from None
            valid_for = parse_duration(form.get("valid_for", ""))
            approver.receiver.approve(listed, approver.key, attempts=attempts, valid_for=valid_for)
        case "deny":
            approver.receiver.deny(listed, approver.key)
        case "revoke":
            approver.receiver.revoke(listed, approver.key)
        case _:
            raise SealspanError("a decision is approve, deny or revoke")


def _seconds_until(moment: str) -> int:
    return max(int((datetime.fromisoformat(moment) - datetime.now(UTC)).total_seconds()), 0)
