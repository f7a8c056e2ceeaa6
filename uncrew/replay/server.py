"""The gRPC server of `uncrew serve`, with health checks and reflection."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from uncrew.errors import UncrewError
from uncrew.events.restoring import to_payloads
from uncrew.replay.access import Access, TokenCheck
from uncrew.replay.hub import Hub
from uncrew.replay.pace import Pace
from uncrew.replay.service import SERVICE, MissionRequests, descriptors

# So that a full server still answers health checks, and can say that it is full.
_SPARE_THREADS = 64
_GRACE_SECONDS = 2
_OPTIONS = (
    # With gRPC's default, a second server would share the port and half of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.max_receive_message_length", 64 * 1024),
    # By default, gRPC cancels a call that a busy server has not taken up within 30 s.
    ("grpc.server_max_unrequested_time_in_server", 600),
    # Finds the clients that vanished without a word.
    ("grpc.keepalive_time_ms", 60_000),
)


class Server:
    """Serves at `address` inside a `with` block. Streams that it cuts short end as UNAVAILABLE."""

    address: str

    def __init__(
        self,
        project: str,
        archive: str,
        access: Access,
        pace: Pace,
        *,
        max_streams: int,
        stuck_seconds: float = 120,
    ) -> None:
        self._access = access
        self._stuck_seconds = stuck_seconds
        self._hub = Hub(project, archive, to_payloads, pace, most_drones=max_streams)
        self._requests = MissionRequests(self._hub, max_streams)
        self._health = health.HealthServicer()
        self._closed = threading.Event()
        self._server = grpc.server(
            ThreadPoolExecutor(max_streams + _SPARE_THREADS, "stream"),
            handlers=[self._requests.handler()],
            interceptors=[TokenCheck(access.token)] if access.token else [],
            options=_OPTIONS,
        )
        self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        names = (SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(
            names, self._server, descriptors(self._hub.archive.schema)
        )

    def __enter__(self) -> Self:
        self.address = self._access.address(self._bind())
        self._server.start()
        threading.Thread(target=self._drop_stuck_clients, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._health.enter_graceful_shutdown()
        stopped = self._server.stop(_GRACE_SECONDS)
        self._hub.close()
        stopped.wait()

    def _bind(self) -> int:
        access = self._access
        address = access.address(access.port)
        family = socket.AF_INET6 if ":" in access.host else socket.AF_INET
        try:
            # Finds the cause that gRPC would only log.
            socket.create_server((access.host, access.port), family=family).close()
            if not access.tls:
                return self._server.add_insecure_port(address)
            pair = access.tls.key, access.tls.certificate
            return self._server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise UncrewError(f"cannot listen on {address}: {cause}") from error
        except RuntimeError as error:
            raise UncrewError(f"cannot listen on {address}") from error

    def _drop_stuck_clients(self) -> None:
        while not self._closed.wait(self._stuck_seconds / 4):
            self._requests.cancel_stuck(self._stuck_seconds)
