"""Sends one message: producer.py QUEUE BODY"""

import sys

from connect import client
from usher_client.api.messages import send_message
from usher_client.models import SendMessage, Sent

queue, body = sys.argv[1:]
sent = send_message.sync(queue, client=client, body=SendMessage(message_body=body))
if not isinstance(sent, Sent):
    sys.exit(f"not sent: {sent}")
print(sent.message_id)
