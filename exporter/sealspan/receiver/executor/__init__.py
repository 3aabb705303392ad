"""The receiver's side of the executor's service (proto/executor.proto)."""

from sealspan.receiver.executor.handler import executor_handler

__all__ = ["executor_handler"]
