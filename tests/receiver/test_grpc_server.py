import grpc

from sealspan.config import Config
from sealspan.config.store import ReceiverConfig
from sealspan.config.values import Address
from sealspan.receiver.access import Access
from sealspan.receiver.grpc_server import MAX_OPEN_EXPORTS, GrpcServer
from sealspan.receiver.ingest import Ingest
from tests.support.otlp import open_store, request, span
from tests.support.receiver import EXPORT, eventually


def test_a_backlog_of_small_requests_is_told_to_retry_rather_than_queued(tmp_path):
    config, count = Config(receiver=ReceiverConfig(grpc=Address("127.0.0.1", 0))), MAX_OPEN_EXPORTS + 300
    with open_store(tmp_path, config) as store:
        server = GrpcServer(config, ingest := Ingest(store), Access(config.access), [], None)
        server.start()
        try:
            with grpc.insecure_channel(str(server.address)) as channel:
                with ingest._processing:  # As if the receiver had fallen behind.
                    calls = [channel.unary_unary(EXPORT).future(request(span()), timeout=90) for _ in range(count)]
                    eventually(lambda: len(server._exporting.unfinished) > count - 20)
                assert {call.code() for call in calls} == {grpc.StatusCode.OK, grpc.StatusCode.UNAVAILABLE}
        finally:
            server.stop(1)
