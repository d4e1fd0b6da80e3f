import pytest


@pytest.fixture
def folder(folder):
    return folder.link_examples()
