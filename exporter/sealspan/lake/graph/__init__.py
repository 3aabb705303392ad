"""Questions about runs and actions, answered from the rows that they concern.

Every function takes a connection that has `span_rows` and `record_rows`, as `connect_rows` gives. It leaves temporary
tables under the views' names, which hide the whole store from that connection until `widen`. They belong to one
connection, so threads can each use a `cursor()`.
"""

from sealspan.lake.graph.explain import explain, explain_selected
from sealspan.lake.graph.explanation import Explanation
from sealspan.lake.graph.filters import Filters
from sealspan.lake.graph.listing import narrow_to_actions, narrow_to_page
from sealspan.lake.graph.rows import evaluate, widen
from sealspan.lake.graph.subjects import Subject, UnknownIdError, narrow_to_subject, resolve
from sealspan.lake.graph.sweeps import select_actions, select_findings

__all__ = [
    "Explanation",
    "Filters",
    "Subject",
    "UnknownIdError",
    "evaluate",
    "explain",
    "explain_selected",
    "narrow_to_actions",
    "narrow_to_page",
    "narrow_to_subject",
    "resolve",
    "select_actions",
    "select_findings",
    "widen",
]
