"""What grades, trust and outcomes mean, in the words that people are shown."""

RUN_TRUST = {
    "local": "the path stays in one reporter's process",
    "authenticated": "callers from other processes were authenticated",
    "claimed": "nothing verifies that it belongs to this run",
}
EVIDENCE = {
    "executor": "recorded before sending",
    "declared": "the sender's own account",
    "inferred": "from a stock span",
}
STATE_MEANING = {
    "sent": "no outcome recorded: it may have happened",
    "timeout": "it may have happened",
    "interrupted": "it may have happened",
    "unknown": "it may have happened",
    "not_sent": "it never left",
}


def outcome(state: str, http_status: int | None, exit_status: int | None, cause: str | None = None) -> str:
    statuses = (("HTTP", http_status), ("exit status", exit_status))
    facts = [state, *(f"{name} {status}" for name, status in statuses if status is not None), *filter(None, [cause])]
    return ", ".join(facts) + (f" ({STATE_MEANING[state]})" if state in STATE_MEANING else "")
