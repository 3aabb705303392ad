"""An audit trail for what AI agents really do."""
