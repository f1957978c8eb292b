import os

import httpx
from usher_client import AuthenticatedClient

url = os.environ.get("USHER_URL", "http://127.0.0.1:9010")
# The timeout is longer than a poll, and no call waits for a connection that a poll is holding.
options = {"limits": httpx.Limits(max_connections=None)}
client = AuthenticatedClient(url, os.environ["USHER_API_KEY"], timeout=httpx.Timeout(30), httpx_args=options)
