import pytest


@pytest.fixture
def write(tmp_path):
    """Return a function that saves text or bytes and gives the file's path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save
