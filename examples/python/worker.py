"""Prints each message, and then deletes it: worker.py QUEUE"""

import sys

from connect import client
from usher_client.api.messages import delete_messages, receive_messages
from usher_client.models import DeleteMessages, Received, ReceiveMessages

queue = sys.argv[1]
while True:
    received = receive_messages.sync(queue, client=client, body=ReceiveMessages(max_messages=10, wait_seconds=20))
    if not isinstance(received, Received):
        sys.exit(f"cannot receive: {received}")
    for message in received.messages:
        print(message.message_body, flush=True)
        # Only after the work, so that a crash brings the message back.
        delete_messages.sync(queue, client=client, body=DeleteMessages(receipt_handles=[message.receipt_handle]))
