"""A worker: it extends leases, reports failures, deletes within its next receive, and stops gracefully."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import httpx
from connect import client
from usher_client import models
from usher_client.api.messages import change_visibility, delete_messages, fail_messages, receive_messages

Handler = Callable[[models.Delivery], Awaitable[None]]
Reply = TypeVar("Reply")

# How long a message stays hidden if this process dies.
LEASE_SECONDS = 30
REASON_BYTES = 4096
ATTEMPTS = 20


async def call(request: Callable[[], Awaitable[Reply | models.Problem | None]]) -> Reply:
    """Outwaits a server that is away or busy, for a while. Each call here is safe to repeat."""
    for _ in range(ATTEMPTS):
        try:
            reply = await request()
        except (httpx.TransportError, ValueError) as error:  # The second is for a proxy's page in place of JSON.
            logging.warning("no answer: %r", error)
        else:
            if isinstance(reply, models.Problem) and reply.status < 500 and reply.status != 429:
                raise RuntimeError(reply.detail)
            if reply is not None and not isinstance(reply, models.Problem):
                return reply
        await asyncio.sleep(1)
    raise TimeoutError("the server is away")


async def keep_lease(queue: str, receipt: str, seconds: int) -> None:
    body = models.ChangeVisibility(receipt_handles=[receipt], visibility_timeout_seconds=seconds)
    while True:
        await asyncio.sleep(seconds / 3)
        with suppress(TimeoutError, RuntimeError):
            await call(lambda: change_visibility.asyncio(queue, client=client, body=body))


async def process(queue: str, message: models.Delivery, handle: Handler, lease_seconds: int) -> bool:
    """Returns whether the message is to be deleted."""
    heartbeat = asyncio.create_task(keep_lease(queue, message.receipt_handle, lease_seconds))
    try:
        await handle(message)
        return True
    except Exception as error:
        reason = repr(error).encode(errors="replace")[:REASON_BYTES].decode(errors="ignore")
        body = models.FailMessages(receipt_handles=[message.receipt_handle], reason=reason)
        with suppress(TimeoutError):  # It then times out.
            await call(lambda: fail_messages.asyncio(queue, client=client, body=body))
        return False
    finally:
        heartbeat.cancel()


async def receive(queue: str, body: models.ReceiveMessages) -> list[models.Delivery]:
    while True:
        with suppress(TimeoutError):
            received: models.Received = await call(lambda: receive_messages.asyncio(queue, client=client, body=body))
            return received.messages


async def consume(queue: str, handle: Handler, lease_seconds: int, stopped: asyncio.Future[Any]) -> None:
    """Takes one message at a time, so it holds none that it has not begun, and a FIFO group stays in order."""
    done: list[str] = []
    while not stopped.done():
        body = models.ReceiveMessages(wait_seconds=20, visibility_timeout_seconds=lease_seconds, delete=done)
        poll = asyncio.create_task(receive(queue, body))
        await asyncio.wait([poll, stopped], return_when=asyncio.FIRST_COMPLETED)
        if poll.cancel():
            break
        done = [one.receipt_handle for one in poll.result() if await process(queue, one, handle, lease_seconds)]
    if done:
        last = models.DeleteMessages(receipt_handles=done)
        await call(lambda: delete_messages.asyncio(queue, client=client, body=last))


async def work(queue: str, handle: Handler, concurrency: int = 4, lease_seconds: int = LEASE_SECONDS) -> None:
    """Runs until SIGINT, SIGTERM or a refusal. A handler that blocks must use `asyncio.to_thread`."""
    loop = asyncio.get_running_loop()
    stopped = loop.create_future()
    for kind in signal.SIGINT, signal.SIGTERM:
        loop.add_signal_handler(kind, stopped.cancel)
    consumers = [asyncio.create_task(consume(queue, handle, lease_seconds, stopped)) for _ in range(concurrency)]
    await asyncio.wait(consumers, return_when=asyncio.FIRST_COMPLETED)
    stopped.cancel()
    await asyncio.wait(consumers)
    await asyncio.gather(*consumers)
