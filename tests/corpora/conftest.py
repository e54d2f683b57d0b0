import json

import pytest

from earvox.corpora import read_corpora


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file under a new working directory: text, bytes, or a list as JSON Lines."""
    monkeypatch.chdir(tmp_path)

    def write(name, content=b""):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def read():
    return lambda *uris, **options: list(read_corpora([str(uri) for uri in uris], **options))


@pytest.fixture
def ids(read):
    return lambda *uris, **options: [record.id for record in read(*uris, **options)]
