import pytest

from tests.mock_hub import serving


@pytest.fixture
def server(tmp_path, monkeypatch):
    with serving(tmp_path / "published", monkeypatch) as server:
        yield server
