import pytest
from aws import Queue, Topic, client_for


@pytest.fixture
def sqs(tenant):
    return client_for(tenant)


@pytest.fixture
def queue(sqs):
    return Queue(sqs, "orders")


@pytest.fixture
def fifo(sqs):
    return Queue(sqs, "orders.fifo")


@pytest.fixture
def sns(tenant):
    return client_for(tenant, service="sns")


@pytest.fixture
def topic(sns):
    return Topic(sns, "events")
