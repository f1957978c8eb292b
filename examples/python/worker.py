"""Prints each message, and then deletes it: worker.py QUEUE"""

import asyncio
import sys

from usher_client.models import Delivery
from work import work


async def handle(message: Delivery) -> None:
    print(message.message_body, flush=True)


asyncio.run(work(sys.argv[1], handle))
