"""Answers each call after appending it to as many files, each synced, as its first byte says."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

address, folder = sys.argv[1:]
files = [os.open(Path(folder, f"{n}.log"), os.O_WRONLY | os.O_CREAT | os.O_APPEND) for n in range(3)]


def export(body: bytes, context: grpc.ServicerContext) -> bytes:
    for file in files[: body[0]]:
        os.write(file, body)
        os.fdatasync(file)
    return b""


methods = {"Export": grpc.unary_unary_rpc_method_handler(export)}
handler = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
server = grpc.server(ThreadPoolExecutor(64), [handler])
server.add_insecure_port(address)
server.start()
server.wait_for_termination()
