import pytest
from aws import Queue, client_for


@pytest.fixture
def sqs(tenant):
    return client_for(tenant)


@pytest.fixture
def queue(sqs):
    return Queue(sqs, "orders")


@pytest.fixture
def fifo(sqs):
    return Queue(sqs, "orders.fifo")
