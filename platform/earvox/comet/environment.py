"""The environment that holds unbabel-comet, made on first use in the user's cache folder."""

import configparser
import hashlib
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import filelock
import platformdirs
from uv import find_uv_bin

from earvox.errors import UserError
from earvox.text import normalize

REQUIREMENTS = (
    "unbabel-comet==2.2.7",
    "pytorch-lightning==2.6.6",
    "transformers==4.57.6",
    "setuptools<81",  # torchmetrics 0.10 imports pkg_resources.
)
NEWEST_PYTHON = (3, 12)  # that numpy 1 has wheels for
# pip's settings, and the variables that say the same to uv. The first is the one that gets set.
_FROM_PIP = {
    "index-url": ("UV_DEFAULT_INDEX", "UV_INDEX_URL"),
    "cert": ("SSL_CERT_FILE",),
    "trusted-host": ("UV_INSECURE_HOST",),
}
# These describe the user's own environment, and would undo the pins above.
_NOT_INHERITED = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE", "UV_PYTHON", "UV_REQUIRE_HASHES")


def cache_folder() -> Path:
    return Path(os.environ.get("EARVOX_CACHE") or platformdirs.user_cache_dir("earvox")).absolute()


def python() -> Path:
    """The environment's interpreter. One process makes it while the others wait."""
    wanted = [*REQUIREMENTS, f"torch=={version('torch').partition('+')[0]}"]
    made_by = wanted, sys.version_info[:2], *filter(None, [variables().get("UV_TORCH_BACKEND")])
    name = hashlib.sha256(repr(made_by).encode()).hexdigest()[:12]
    folder = cache_folder() / f"comet-{name}"
    interpreter, complete = folder / "bin" / "python", folder / "complete"
    if complete.exists() and interpreter.exists():  # The cache may be a read-only part of an image.
        return interpreter
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(f"{folder}.lock"):
            if not (complete.exists() and interpreter.exists()):
                _make(folder, wanted)
                complete.touch()
    except OSError as error:
        message = f"cannot write to {folder.parent} ({error.strerror}); set EARVOX_CACHE"
        raise UserError(message) from error
    return interpreter


def _make(folder: Path, wanted: list[str]) -> None:
    ours = sys.version_info[:2] <= NEWEST_PYTHON
    base = sys.executable if ours else ".".join(map(str, NEWEST_PYTHON))
    if folder.exists():
        shutil.rmtree(folder)
    for arguments in (
        ["venv", "--python", base, str(folder)],
        ["pip", "install", "--python", str(folder), *wanted],
    ):
        command = [find_uv_bin(), "--quiet", "--color", "never", *arguments]
        done = subprocess.run(
            command, env=variables(), cwd=folder.parent, capture_output=True, text=True
        )
        if done.returncode:
            raise UserError(
                f"uv could not set up COMET's environment ({normalize(done.stderr)[:400]});"
                " check the package index and certificate settings"
            )


def variables() -> dict[str, str]:
    """This process's variables, with its index and certificates also under the names uv reads."""
    found = {name: value for name, value in os.environ.items() if name not in _NOT_INHERITED}
    if (build := version("torch").partition("+")[2]).startswith(("cu", "rocm")):
        found.setdefault("UV_TORCH_BACKEND", build)  # That is what suits the machine's driver.
    pip = _pip_settings()
    for setting, names in _FROM_PIP.items():
        if pip.get(setting) and not any(name in found for name in names):
            found[names[0]] = normalize(pip[setting])
    # uv reads the first name. The second is for requests, which fetches the encoder's tokenizer.
    if bundle := found.get("SSL_CERT_FILE") or found.get("REQUESTS_CA_BUNDLE"):
        found = {"SSL_CERT_FILE": bundle, "REQUESTS_CA_BUNDLE": bundle} | found
    if not {"UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_TLS_CA_STORE"} & found.keys():
        found["UV_SYSTEM_CERTS"] = "1"
    return found


def _pip_settings() -> dict[str, str]:
    folders = [
        platformdirs.site_config_dir("pip"),
        "/etc",
        str(Path.home() / ".pip"),
        platformdirs.user_config_dir("pip"),
        sys.prefix,
    ]
    files = [Path(folder, "pip.conf") for folder in folders]
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    if (named := os.environ.get("PIP_CONFIG_FILE", "")) != os.devnull:
        parser.read([*files, named])
    pairs = [
        pair for part in ("global", "install") if part in parser for pair in parser[part].items()
    ]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs}
