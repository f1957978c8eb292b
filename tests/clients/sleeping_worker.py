"""The Python example, with a handler that sleeps for the seconds in each body."""

import asyncio

from work import work


async def handle(message):
    print(message.message_body, flush=True)
    if not message.message_body.isdigit():
        raise ValueError("not a number " + "주" * 2000)
    await asyncio.sleep(int(message.message_body))


asyncio.run(work("orders", handle, lease_seconds=2))
