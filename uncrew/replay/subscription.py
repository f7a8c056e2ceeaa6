"""A subscription of our own on a drone's topic, for as long as someone is watching."""

import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import grpc
from google.api_core.exceptions import AlreadyExists, GoogleAPIError
from google.auth.exceptions import GoogleAuthError
from google.pubsub_v1.types import PullRequest, PullResponse

from uncrew.errors import NotFoundError, UncrewError
from uncrew.messages.message import Message, MessageBatch
from uncrew.pubsub.clients import explain, subscriber_client
from uncrew.pubsub.limits import MAX_REQUEST_MESSAGES
from uncrew.pubsub.sources import subscription_for
from uncrew.times import SECONDS_PER_DAY

_log = logging.getLogger(__name__)

# The least that Pub/Sub allows. It clears up after a process that was killed.
_EXPIRY = {"seconds": SECONDS_PER_DAY}
_TIMEOUT_SECONDS, _LONG_PULL_SECONDS = 10, 60
_CONSUME = "subscriptions.consume"
_Request, _Response = PullRequest.pb(), PullResponse.pb()


class PrivateSubscription:
    """One thread uses it. Each failure is an `UncrewError`, and none is retried."""

    def __init__(self, channel: grpc.Channel, topic: str) -> None:
        self._name = subscription_for(topic, f"uncrew-follow-{secrets.token_hex(6)}")
        self._topic = topic
        self._client = subscriber_client(channel)
        self._pull: Any = channel.unary_unary(
            "/google.pubsub.v1.Subscriber/Pull", _Request.SerializeToString, _Response.FromString
        )
        self._waiting: Any = None
        self._answered = threading.Event()
        self._exists = self._may_exist = False

    def rewind(self) -> None:
        """Makes the subscription if need be, and brings back all that the topic retains.

        Raises `NotFoundError` if there is no such topic.
        """
        self._stop_waiting()
        self.create()
        with self._explained(_CONSUME, self._name):
            seek = {"subscription": self._name, "time": {"seconds": 1}}
            self._client.seek(seek, retry=None, timeout=_TIMEOUT_SECONDS)

    def create(self) -> None:
        if self._exists:
            return
        wanted = {
            "name": self._name,
            "topic": self._topic,
            "expiration_policy": {"ttl": _EXPIRY},
            "message_retention_duration": _EXPIRY,
        }
        self._may_exist = True  # a call that fails may have been carried out
        needs = "subscriptions.create or pubsub.topics.attachSubscription"
        with self._explained(needs, self._topic), suppress(AlreadyExists):
            self._client.create_subscription(wanted, retry=None, timeout=_TIMEOUT_SECONDS)
        self._exists = True

    def pull(self, seconds: float) -> MessageBatch:
        """Returns, acknowledged, what comes within about that time. Empty is Pub/Sub's own answer.

        A long pull stays open between calls, since what is sent to a pull that has run out is
        withheld until its ack deadline. A short one beside it tells silence from a dead server.
        """
        with self._explained(_CONSUME, self._name):
            received = self._await(seconds)
            if not received:
                probe = self._start_pull(_TIMEOUT_SECONDS, return_immediately=True)
                received = probe.result().received_messages or self._await(0)
        if received:
            # If the ack is lost they come again, and are known by then.
            with suppress(GoogleAPIError, GoogleAuthError):
                ack = {"subscription": self._name, "ack_ids": [one.ack_id for one in received]}
                self._client.acknowledge(ack, retry=None, timeout=_TIMEOUT_SECONDS)
        return MessageBatch.of(
            Message(
                self._topic,
                message.data,
                dict(message.attributes),
                publish_micros=message.publish_time.ToMicroseconds(),
            )
            for message in (one.message for one in received)
        )

    def delete(self) -> None:
        self._stop_waiting()
        if not self._may_exist:
            return
        try:
            with suppress(NotFoundError), self._explained("subscriptions.delete", self._name):
                self._client.delete_subscription(
                    subscription=self._name, retry=None, timeout=_TIMEOUT_SECONDS
                )
        except UncrewError as error:
            if self._exists:
                _log.warning("warning: %s is left to expire in a day: %s", self._name, error)

    def _start_pull(self, timeout: float, return_immediately: bool = False) -> Any:
        request = _Request(
            subscription=self._name,
            max_messages=MAX_REQUEST_MESSAGES,
            return_immediately=return_immediately,
        )
        routing = [("x-goog-request-params", f"subscription={self._name}")]
        return self._pull.future(request, timeout=timeout, metadata=routing)

    def _await(self, seconds: float) -> Any:
        if self._waiting is None:
            answered = self._answered = threading.Event()  # gRPC's own wait polls
            self._waiting = self._start_pull(_LONG_PULL_SECONDS)
            self._waiting.add_done_callback(lambda _: answered.set())
        if not self._answered.wait(seconds):
            return []
        call, self._waiting = self._waiting, None
        # Google may let a pull on an empty subscription run out instead of answering it.
        ran_out = call.code() is grpc.StatusCode.DEADLINE_EXCEEDED
        return [] if ran_out else call.result().received_messages

    def _stop_waiting(self) -> None:
        if self._waiting:
            self._waiting.cancel()
        self._waiting = None

    @contextmanager
    def _explained(self, needs: str, resource: str) -> Iterator[None]:
        try:
            yield
        except (GoogleAPIError, grpc.RpcError) as error:
            explained = explain(error, permission=f"pubsub.{needs}", resource=resource)
            if isinstance(explained, NotFoundError):
                self._exists = self._may_exist = False
            raise explained from error
        except GoogleAuthError as error:
            raise UncrewError(f"Google refused the credentials: {error}") from error
