import pytest


@pytest.fixture
def saved(tmp_path):
    def save(content):
        file = tmp_path / "table"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return save
