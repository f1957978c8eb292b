import os
from pathlib import Path

from celery import Celery

key, secret = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
address = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

app = Celery(broker=f"sqs://{key}:{secret}@{address}")
app.conf.broker_transport_options = {"is_secure": False, "region": "us-east-1"}


@app.task
def write(path, text):
    Path(path).write_text(text)
