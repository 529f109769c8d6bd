import warnings

import pytest


@pytest.fixture
def silence(capfd):
    """Fail a test whose call lets a warning or a printed line through."""
    with warnings.catch_warnings(action="error"):
        yield
    assert capfd.readouterr() == ("", "")
