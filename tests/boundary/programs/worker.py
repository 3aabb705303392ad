"""Takes a job's ticket, and posts to a URL under it."""

import sys

from tracing import start_tracing

from sealspan.boundary import work
from sealspan.boundary.requests import recorded_session

name, url, ticket = sys.argv[1:]
start_tracing("worker")
with work(ticket, name) as job, job.action():
    recorded_session().post(url, json={"site": "web"}, timeout=60)
