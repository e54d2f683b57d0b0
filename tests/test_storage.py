import os

import pytest

from earvox import storage, uris


@pytest.fixture(params=["local", "s3"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "local" else request.getfixturevalue("bucket")


def test_write_list_read_delete(root):
    for name in ("sub/b %20.gz", "a", ".hidden"):
        storage.write(uris.join(root, name), name.encode())
    assert storage.files(root, hidden=False) == [f"{root}/a", f"{root}/sub/b %20.gz"]
    assert storage.files(root, recursive=False) == [f"{root}/.hidden", f"{root}/a"]
    assert storage.folders(root) == [f"{root}/sub"]
    assert storage.read(f"{root}/sub/b %20.gz") == b"sub/b %20.gz"
    storage.delete(f"{root}/a")
    assert not storage.is_file(f"{root}/a")
    assert storage.files(f"{root}/absent") == []


def test_a_binary_file_may_be_sought_past_its_end(root):
    storage.write(f"{root}/a", b"12345")
    with storage.open_binary(f"{root}/a") as file:
        file.seek(100)
        assert file.read(1) == b""
        file.seek(-2, os.SEEK_END)
        assert file.read() == b"45"


def test_listing_follows_links_but_not_in_circles(tmp_path):
    storage.write(f"{tmp_path}/elsewhere/a", b"")
    (tmp_path / "root").mkdir()
    (tmp_path / "root/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "root/loop").symlink_to(tmp_path / "root")
    assert storage.files(f"{tmp_path}/root") == [f"{tmp_path}/root/link/a"]


def test_join():
    assert uris.join("s3://b/x", "../y") == "s3://b/y"
    assert uris.join("/a", "s3://b/c") == "s3://b/c"
    assert uris.join("s3://b", "/a") == "/a"
