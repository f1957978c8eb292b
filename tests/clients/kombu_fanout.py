"""Publishes once to a fanout exchange, and prints what each of two queues got."""

import json
import os

from kombu import Connection, Exchange, Queue

key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
address = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
options = {"is_secure": False, "region": "us-east-1", "supports_fanout": True, "wait_time_seconds": 1}

with Connection(f"sqs://{key}:{secret}@{address}", transport_options=options) as connection:
    exchange, received = Exchange("events", type="fanout"), []
    queues = [Queue(name, exchange) for name in ("first", "second")]

    def keep(body, message):
        received.append(body)
        message.ack()

    # A queue is subscribed when it gets a consumer.
    with connection.Consumer(queues, callbacks=[keep]):
        connection.Producer().publish({"event": "주문"}, exchange=exchange)
        while len(received) < len(queues):
            connection.drain_events(timeout=20)
print(json.dumps(received))
