import os
import subprocess
import sys

import pytest

from earvox.comet import environment
from earvox.errors import UserError

ASK = "from earvox.comet import environment; print(environment.python())"


@pytest.fixture
def bare(monkeypatch, tmp_path):
    """No index or certificate settings but those in the file that this returns."""
    for name in list(os.environ):
        if name.startswith(("UV_", "PIP_", "SSL_", "REQUESTS_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    return tmp_path / "pip.conf"


def test_pips_index_and_certificates_reach_uv(bare):
    bare.write_text("[global]\nindex_url = https://a%40b@mirror.invalid/simple\ncert = /ca.pem\n")
    found = environment.variables()
    assert found["UV_DEFAULT_INDEX"] == "https://a%40b@mirror.invalid/simple"
    assert found["SSL_CERT_FILE"] == found["REQUESTS_CA_BUNDLE"] == "/ca.pem"
    assert found["UV_SYSTEM_CERTS"] == "1"


def test_uvs_own_settings_win_but_not_its_version_overrides(bare, monkeypatch):
    for name in ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_NATIVE_TLS", "UV_OVERRIDE"):
        monkeypatch.setenv(name, "0")
    assert {name for name in environment.variables() if name.startswith("UV_")} == {
        "UV_INDEX_URL",
        "UV_NATIVE_TLS",
    }


def test_a_failed_setup_is_made_again_by_one_of_two_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("EARVOX_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patch:
        patch.setenv("UV_OFFLINE", "1")
        patch.setenv("UV_CACHE_DIR", str(tmp_path / "empty"))
        with pytest.raises(UserError, match=r"could not set up .*unbabel-comet"):
            environment.python()
    [half_made] = (tmp_path / "cache").glob("*/bin/python")

    both = [subprocess.Popen([sys.executable, "-c", ASK], stdout=subprocess.PIPE) for _ in "ab"]
    assert [p.communicate()[0].decode().strip() for p in both] == [str(half_made)] * 2
    check = "import importlib.metadata as m; print(m.version('unbabel-comet'))"
    assert subprocess.check_output([half_made, "-c", check], text=True) == "2.2.7\n"


def test_an_unwritable_cache_names_the_setting(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("EARVOX_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(UserError, match="set EARVOX_CACHE"):
        environment.python()
