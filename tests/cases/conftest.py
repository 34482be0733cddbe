import pytest

from tests.cases.harness import Case


@pytest.fixture
def case(any_store):
    return Case(any_store)


@pytest.fixture
def local_case(store):
    """For a whole search, which takes Spark too long to repeat for each case."""
    return Case(store)
