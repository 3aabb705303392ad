"""What can become of an action."""

STATES = ("planned", "refused", "sent", "completed", "not_sent", "timeout", "interrupted")
SHOWN_STATES = (*STATES, "unknown")
"""The views add one, for a record that names none of these."""
