"""A real `sealspan console` process, and a client that signs in as a browser does."""

import os
import subprocess
from contextlib import closing, contextmanager
from html.parser import HTMLParser
from urllib.parse import urlsplit

import httpx

from sealspan.boundary import ApprovalPendingError, action
from sealspan.boundary.requests import recorded_session
from tests.support.graph import Work, declared, http, mcp_client, mcp_server, nested, tool
from tests.support.receiver import SEALSPAN, eventually

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script>'
ODD_RUN = "../run & more?#\u202e"


class Console:
    def __init__(self, process):
        self.process, self.link = process, process.stdout.readline().strip()
        self.origin = f"http://{urlsplit(self.link).netloc}"
        self.client = httpx.Client(base_url=self.origin, trust_env=False, timeout=90)
        self.form_token = self.client.get(self.link).headers["Location"].partition("#form=")[2]

    def get(self, path, /, **parameters):
        return self.client.get(path, params=parameters or None, follow_redirects=True)

    def page(self, path, /, status=200, **parameters):
        response = self.get(path, **parameters)
        assert response.status_code == status, Page(response.text).text
        return Page(response.text)

    def post(self, path, **fields):
        return self.client.post(path, data={"form_token": self.form_token, **fields}, headers={"Origin": self.origin})

    def verified(self):
        eventually(lambda: not self.get("/live").json()["verifying"], 90)
        return self.page("/journal").text


@contextmanager
def console_on(data, *options):
    command = [*SEALSPAN, "console", "--data", data, "--listen", "127.0.0.1:0", *options]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SEALSPAN_", "OTEL_"))}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            console = Console(process)
            with closing(console.client):
                yield console
        finally:
            process.terminate()
    assert process.returncode == 0


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.elements, self._texts = html, [], []
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self._texts.append(data)

    def values(self, attribute, **having):
        return [
            found[attribute] for _, found in self.elements if attribute in found and having.items() <= found.items()
        ]

    def links(self, containing):
        return [address for address in self.values("href") if containing in address]


def run(run_id, *children):
    return Work("agent", {"root_run_id": run_id})(*children)


def release():
    asked = {"gen_ai.tool.call.arguments": '{"service": "web"}'}
    deploy = declared(
        "act_deploy", "timeout", {"action.credential_ref": "deploy-token", "action.path_template": "/v1/web"}
    )
    return run("run_release", nested(tool("release", asked), mcp_client("deploy"), mcp_server("deploy"), deploy))


def hostile():
    said = {"action.path_template": f"/{MARKUP}", "action.credential_ref": MARKUP, "action.host": "odd.example"}
    asked = {"gen_ai.tool.call.arguments": f"</pre>{MARKUP}\u202e"}
    return run(ODD_RUN, nested(Work(MARKUP), tool(MARKUP, asked), declared('"><b>', "timeout", said)))


def batch(calls):
    """Five spans a call."""
    return run(
        "run_batch",
        *(
            nested(
                tool(f"sync_{number}"),
                mcp_client("fetch"),
                mcp_server("fetch"),
                Work("prepare"),
                http(f"https://api.example/items/n{number}", status=500 if number % 17 == 16 else 200),
            )
            for number in range(calls)
        ),
    )


def ask(executor, site, path="users", impact="Deletes a user", **options):
    """Leave a request waiting, and return its id."""
    with action(impact, wait=0):
        try:
            recorded_session(executor, credential=site.credential("guarded")).post(site.url(path), **options)
        except ApprovalPendingError as pending:
            return pending.request_id
    raise AssertionError("it was sent without an approval")
