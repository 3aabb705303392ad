"""Puts the pages together behind the guard, and serves them until a signal comes."""

import asyncio
import logging
import signal
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from sealspan.config.values import Address
from sealspan.console.approvals import ApprovalPages, Approver
from sealspan.console.guard import Guard, add_headers
from sealspan.console.journal import JournalPage
from sealspan.console.listing import Listing
from sealspan.console.pages import PageError, render
from sealspan.console.queries import Queries
from sealspan.console.runs import Runs
from sealspan.console.verification import Verification
from sealspan.errors import SealspanError
from sealspan.evidence.report import drawing
from sealspan.evidence.shard import existing_stores

_MAX_FORM_BYTES = 16 * 1024
_ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}

logger = logging.getLogger(__name__)


async def serve(
    data: Path,
    address: Address,
    approver: Approver | None,
    verify_options: Sequence[str],
    on_ready: Callable[[str], None],
) -> None:
    """`on_ready` is given the link that signs a browser in."""
    if not address.is_loopback:
        raise SealspanError("the console listens on loopback only: from another machine, reach it with `ssh -L`")
    existing_stores(data)
    guard, queries, verification = Guard(), Queries(data), Verification(data, verify_options)
    approvals = ApprovalPages(approver)

    async def live(_: web.Request) -> web.Response:
        return web.json_response(await approvals.live() | verification.live())

    app = web.Application(middlewares=[_error_pages, guard.check], client_max_size=_MAX_FORM_BYTES)
    app.on_response_prepare.append(add_headers)
    app.add_routes([web.get("/assets/{name}", _asset, name="asset"), web.get("/live", live)])
    for pages in (Listing(queries), Runs(queries), approvals, JournalPage(data, verification)):
        app.add_routes(pages.routes())

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # Neither log is kept, as a request's line can hold the token.
    silent = logging.Logger("requests", logging.CRITICAL)
    runner = web.AppRunner(app, access_log=None, logger=silent, handler_cancellation=True, shutdown_timeout=1)
    await runner.setup()
    try:
        on_ready(f"http://{await _listen(runner, address)}/?token={guard.token}")
        verification.start()
        await stop.wait()
    finally:
        await runner.cleanup()
        await asyncio.gather(verification.close(), queries.close())


async def _listen(runner: web.AppRunner, address: Address) -> Address:
    try:
        await web.TCPSite(runner, address.host, address.port).start()
    except OSError as error:
        raise SealspanError(
            f"cannot listen on {address} ({error.strerror}): choose another port with --listen"
        ) from None
    return Address(*runner.addresses[0][:2])


async def _asset(request: web.Request) -> web.Response:
    if (name := request.match_info["name"]) not in _ASSETS:
        raise web.HTTPNotFound
    text = files(__package__).joinpath("assets", name).read_text(encoding="utf-8")
    return web.Response(text=str(drawing.STYLESHEET) * (name == "console.css") + text, content_type=_ASSETS[name])


@web.middleware
async def _error_pages(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRedirection:
        raise
    except web.HTTPException as error:
        status, title, message = error.status, error.reason, "Check the address, or start again from the actions."
    except PageError as error:
        status, title, message = error.status, error.title, str(error)
    except (SealspanError, OSError) as error:
        status, title, message = 500, "That could not be done", str(error)
    except Exception:
        logger.exception("the console met a fault of its own")
        status, title, message = 500, "The console met a fault of its own", "Please report what its terminal shows."
    return render("error.html", status=status, title=title, message=message)
