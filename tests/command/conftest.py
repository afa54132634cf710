import pytest


@pytest.fixture(autouse=True)
def in_a_project(project):
    return project
