"""The story: one release, in which four things go wrong."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

from sealspan.boundary import (
    Action,
    ActionRefusedError,
    ApprovalPendingError,
    action,
    delegate,
    local_call,
    run,
    run_meta,
)
from sealspan.boundary.approver import Approvals, ListedRequest
from sealspan.boundary.handoffs import protocol_call
from sealspan.boundary.tracing import current_parent, format_traceparent
from sealspan.cli.demo import agent
from sealspan.cli.demo.target import PURGE_PATH, RELEASE_PATH, Target
from sealspan.errors import SealspanError
from sealspan.journal.note import Signer

WORKER_SECONDS = 60


@dataclass
class Release:
    target: Target
    approvals: Approvals
    approver: Signer
    say: Callable[[str], None]
    deploy_action_id: str = ""

    def play(self) -> str:
        """Return the run's id."""
        with run("release web 1.4.2") as run_id:
            stolen = {"traceparent": format_traceparent(current_parent()), **run_meta()}
            local_call(name="release", arguments=True)(self._release)("web", "1.4.2")
        self._forge(stolen)
        return run_id

    def _release(self, service: str, version: str) -> None:
        local_call(name="deploy", arguments=True)(self._deploy)(service, version)
        local_call(name="migrate", arguments=True)(self._migrate)("orders")
        local_call(name="scale", arguments=True)(self._scale)(3)
        self._queue_purge()

    def _deploy(self, service: str, version: str) -> None:
        with agent.session("deploy-token", self.target.url, attempts=2) as api:

            def send() -> int:
                return api.post(self.target.url + RELEASE_PATH, json={"version": version}, timeout=1).status_code

            with action(f"Put {service} {version} in front of users", wait=0) as plan:
                self._get_approved(plan, send)
                status = send()
        keys = self.target.keys_sent_to(RELEASE_PATH)
        self.deploy_action_id = plan.action_id
        self.say(
            f"deploy: approved, timed out after sending, retried ({status}). "
            f"The target saw {len(keys)} requests with {len(set(keys))} idempotency key."
        )

    def _migrate(self, table: str) -> None:
        path = "/v1/migrations"
        with agent.session("deploy-token", self.target.url) as api, action(f"Rewrite {table}", wait=0) as plan:

            def send() -> object:
                return api.post(self.target.url + path, json={"table": table}, timeout=5)

            self.approvals.revoke(self._get_approved(plan, send), self.approver)
            self._report_refusal("migrate: approved, then revoked", path, send)

    def _scale(self, replicas: int) -> None:
        path = "/v1/scale"
        with agent.session("deploy-token", self.target.url) as api, action("Add capacity", wait=0) as plan:

            def send(count: int) -> object:
                return api.post(self.target.url + path, json={"replicas": count}, timeout=5)

            self._get_approved(plan, lambda: send(replicas))
            self._report_refusal(f"scale: {replicas} replicas approved, 300 tried", path, lambda: send(300))

    def _queue_purge(self) -> None:
        ticket = delegate("purge_cache").encode()
        command = [sys.executable, "-m", agent.__name__]
        with subprocess.Popen([*command, "worker-1", self.target.url], stdin=subprocess.PIPE) as first:
            assert first.stdin
            first.stdin.write(ticket)
            first.stdin.close()
            arrived = self.target.holding[PURGE_PATH].wait(WORKER_SECONDS)
            first.kill()
        second = subprocess.run([*command, "worker-2", self.target.url], input=ticket, timeout=WORKER_SECONDS)
        if not arrived or second.returncode:
            raise SealspanError("the demo's worker did not run")
        self.say("purge_cache: queued; its worker was killed after sending, and a second one took the same ticket.")

    def _forge(self, stolen: dict[str, object]) -> None:
        # This is what the MCP middleware does with each tool call.
        with (
            protocol_call("add_webhook", stolen, None, {"events": "all"}),
            agent.session("hooks-token", self.target.url) as api,
        ):
            api.post(f"{self.target.url}/v1/webhooks", json={"events": "all"}, timeout=5)
        self.say("add_webhook: called by a stranger who copied the release's trace context.")

    def _get_approved(self, plan: Action, send: Callable[[], object]) -> ListedRequest:
        try:
            send()
        except ApprovalPendingError as pending:
            request = self.approvals.find(pending.request_id)
            self.approvals.approve(request, self.approver)
            return request
        raise SealspanError(f"{plan.action_id} was sent without the approval that the demo's policy requires")

    def _report_refusal(self, story: str, path: str, send: Callable[[], object]) -> None:
        try:
            send()
        except ActionRefusedError as refusal:
            self.say(
                f"{story}: refused ({refusal.reason}). The target saw {len(self.target.keys_sent_to(path))} requests."
            )
        else:
            raise SealspanError(f"{story}, and yet it was sent")
