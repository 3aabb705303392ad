import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from sealspan.evidence.report import drawing, excerpt
from sealspan.lake.connection import connect_rows
from sealspan.lake.graph import explain
from tests.evidence.support import export, verify
from tests.support.otlp import CAPTURES, action, build_store, request, span, trace_hex
from tests.support.receiver import query
from tests.support.tools import require

MARKUP = '</title></text></svg><script>document.title="run"</script><img src=x onerror=alert(1)>\u202e'
QUESTIONS = ("Which run caused it?", "What did it resolve to?", "Who approved it?", "Did it execute?")
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.words = set(), [], []
        self.feed(path.read_text())
        self.text = " ".join("".join(self.words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.words.append(data)


def report_of(data, *choice):
    return export(data, data.parent / "bundle.zip", *choice, report=True).with_suffix(".html")


@pytest.fixture
def hostile(tmp_path):
    """Markup in every field that is shown, in a run of 500 spans that is both deep and wide."""
    fields = ("host", "method", "path_template", "credential_ref", "account")
    tool = {"gen_ai.tool.name": MARKUP, "gen_ai.tool.call.arguments": MARKUP, "root_run_id": MARKUP}
    decided = {f"approval.{name}": MARKUP for name in ("action_id", "decision", "approver", "host")}
    spans = [span(MARKUP + "\u5e45" * 200, tool, id=1), span(attributes=decided)]
    spans += [span(f"step {n}", id=n, parent=n - 1 if n < 30 else 1) for n in range(2, 260)]
    spans += [action(f"act-{n}", parent=n) for n in range(20, 260)]
    spans += [action(MARKUP, {f"action.{name}": MARKUP for name in fields}, parent=1)]
    return build_store(tmp_path / "data", request(*spans, service=MARKUP))


def test_it_answers_the_four_questions_from_the_bundle_alone(release, key, tmp_path):
    bundle = export(release, tmp_path / "run.zip", "--run", "release")
    assert verify(bundle, "--key", key, "--report", tmp_path / "report.html")["exit"] == 0
    text = Page(tmp_path / "report.html").text
    assert [text.count(question) for question in QUESTIONS] == [3] * 4
    for words in (
        "Signature valid: approved by release-approver",
        "Signature valid: revoked by release-approver",
        "attempt 1: completed, HTTP 200 · matches the approval in record 9",
        "POST https://api.example.com:443/v1/releases",
        "What this bundle does not prove That nothing is missing",
        "a password in its path",
        f"from {key}",
    ):
        assert words in text
    for precious in (bundle, key):
        assert "would replace" in verify(bundle, "--key", key, "--report", precious)["error"]
    assert verify(bundle, "--key", key)["exit"] == 0


def test_it_agrees_with_the_store_on_real_traffic(tmp_path):
    data = build_store(tmp_path / "data", *(path.read_bytes() for path in CAPTURES))
    text = Page(report_of(data, "--all")).text
    actions = query(data, "select action_id, root_run_id, run_trust, tool_chain from actions")
    assert text.count(QUESTIONS[0]) == len(actions) > 20
    for row in actions:
        tools = f" through {' > '.join(row['tool_chain'])}" if row["tool_chain"] else ""
        answer = re.escape(f"{QUESTIONS[0]} {row['root_run_id']}{tools} {row['run_trust'].capitalize()}:")
        assert re.search(rf"as {re.escape(row['action_id'])}\.((?!Evidence:).)*{answer}", text), row


def test_senders_text_stays_text_and_nothing_is_fetched(hostile):
    page = Page(report_of(hostile, "--all"))
    assert page.tags.isdisjoint({"script", "img", "link", "iframe"})
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))
    assert not [name for name, _ in page.attributes if name == "style" or name.startswith("on")]
    assert MARKUP.replace("\u202e", "\\u202e") in page.text and "\u202e" not in page.text
    assert "Unverified, as reported by local" in page.text


def test_a_large_bundle_says_what_its_report_leaves_out(tmp_path, monkeypatch):
    monkeypatch.setattr(excerpt, "MAX_ACTIONS", 2)
    sent = [action(f"act-{n}", {"outcome.state": "sent"}) for n in range(5)]
    text = Page(report_of(build_store(tmp_path / "data", request(*sent, action("act-0"))), "--all")).text
    assert "3 further records" in text and text.count(QUESTIONS[0]) == 2
    assert "Did it execute? completed" in text


def test_the_drawing_differs_in_more_than_colour(tmp_path):
    http = {"http.request.method": "GET", "url.full": "https://example.com/"}
    near = span("agent", id=1), span("tool", id=2, parent=1), action("a", parent=2), span("", http, parent=2, kind=3)
    far = span("server", id=3, parent=1, kind=2), span("job", id=4, parent=3, kind=5), action("b", parent=4)
    data = build_store(tmp_path / "data", request(*near), request(*far, service="worker"))
    explanation = explain(connect_rows(data), trace_hex(1))
    svg = ElementTree.fromstring(drawing.draw(explanation, lambda node: '/a?x="1"&y' if node.actions else None))
    classes = [element.get("class") for element in svg.iter()]
    for name in [*(f"edge {kind}" for kind in drawing.EDGE_NAMES), "node declared", "node inferred"]:
        assert name in classes
    assert classes.count("doubt") == 1
    assert [link.get("href") for link in svg.iter("a")] == ['/a?x="1"&y'] * 3
    notes = [text.text for text in svg.iter("text") if text.get("class") == "note"]
    assert "UNVERIFIED · protocol call · worker" in notes and "delegated job · worker" in notes


@pytest.mark.browser
@pytest.mark.parametrize("width", [380, 1000])
def test_in_a_browser_it_is_inert_and_fits(hostile, width):
    from playwright.sync_api import sync_playwright

    report = report_of(hostile, "--all")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=require("chromium"), args=CHROMIUM_FLAGS).new_page()
        page.set_viewport_size({"width": width, "height": 800})
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert (page.title(), requests) == ("Evidence report: bundle.zip", [report.as_uri()])
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        overflowing = """[...document.querySelectorAll('figure .node')].filter(node => {
            const [whole, box] = [node.getBBox(), node.querySelector('.box').getBBox()];
            return whole.width > box.width + 1 || box.x + box.width > 860}).map(node => node.textContent)"""
        assert page.evaluate(overflowing) == []
        backgrounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2
