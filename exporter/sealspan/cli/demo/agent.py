"""How the demo's programs set up tracing and reach the target, as any tool would. Run as a module, it is the worker."""

import sys

import requests
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from sealspan.boundary import Credential, Retry, work
from sealspan.boundary.requests import recorded_session
from sealspan.cli.demo.target import PURGE_PATH

TOKEN_VARIABLE = "DEMO_DEPLOY_TOKEN"


def start_tracing(service: str) -> TracerProvider:
    provider = TracerProvider(resource=Resource.create({"service.name": service}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    return provider


def session(credential_ref: str, target_url: str, attempts: int = 1) -> requests.Session:
    credential = Credential(credential_ref, env=TOKEN_VARIABLE, hosts=[target_url])
    return recorded_session(credential=credential, retry=Retry(attempts, backoff=0.1))


def purge_cache(worker: str, target_url: str, ticket: str) -> None:
    with work(ticket, worker) as job, job.action("Empty the CDN cache"), session("cdn-token", target_url) as cdn:
        cdn.post(target_url + PURGE_PATH, json={"site": "web"}, timeout=30)


if __name__ == "__main__":
    start_tracing("cache-worker")
    purge_cache(sys.argv[1], sys.argv[2], sys.stdin.read())
