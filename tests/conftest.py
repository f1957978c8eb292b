import os

import pytest
from harness import Server

for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    shared = Server(tmp_path_factory.mktemp("data")).start()
    yield shared
    shared.kill()


@pytest.fixture
def start_server(tmp_path_factory):
    """For tests that need their own settings, or that kill their server."""
    started = []

    def start(**settings):
        started.append(Server(tmp_path_factory.mktemp("data"), **settings))
        return started[-1].start()

    yield start
    for each in started:
        each.kill()


@pytest.fixture
def tenant(server):
    return server.tenant()
