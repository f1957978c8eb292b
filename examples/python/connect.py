import os

from usher_client import AuthenticatedClient

client = AuthenticatedClient(os.environ.get("USHER_URL", "http://127.0.0.1:9010"), os.environ["USHER_API_KEY"])
