import os

import httpx
from usher_client import AuthenticatedClient

url = os.environ.get("USHER_URL", "http://127.0.0.1:9010")
# The timeout is longer than a poll.
client = AuthenticatedClient(url, os.environ["USHER_API_KEY"], timeout=httpx.Timeout(30))
