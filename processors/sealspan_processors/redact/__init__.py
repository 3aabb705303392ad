"""Redaction: everything that a sender wrote passes through here before it is stored."""

from sealspan_processors.redact.redactor import Redactor
from sealspan_processors.redact.rules import RedactionRules

__all__ = ["RedactionRules", "Redactor"]
