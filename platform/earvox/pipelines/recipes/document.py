"""A recipe's YAML as nested dictionaries of text, which the jobs' own settings then check."""

from typing import Any

import yaml

from earvox import storage
from earvox.errors import UserError
from earvox.text import normalize

MAX_BYTES = 2**20


class _Loader(yaml.BaseLoader):
    """Guesses no types, so that `no` stays Norwegian, and takes no key twice."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        found: dict[Any, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.construct_scalar(key_node)).strip().lower()
            if key in found:
                raise yaml.MarkedYAMLError(None, None, f"{key} is given twice", key_node.start_mark)
            found[key] = self.construct_object(value_node)
        return found

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        return None if node.style is None and text in ("", "~", "null") else text


def read(uri: str) -> dict[str, Any]:
    if not storage.is_file(uri):
        raise UserError(f"there is no recipe at {uri}; check the path")
    if storage.info(uri).size > MAX_BYTES:
        raise UserError(f"{uri} is over 1 MB, so it is no recipe; check the path")
    try:
        return section(uri, yaml.load(storage.read(uri), _Loader))
    except (yaml.YAMLError, RecursionError) as error:
        cause = normalize(str(error).replace('in "<byte string>", ', "at "))
        raise UserError(f"{uri} is not valid YAML in UTF-8 ({cause}); correct it") from error


def section(name: str, value: Any) -> dict[str, Any]:
    """Its keys with underscores for hyphens, and without those that are left empty."""
    if not isinstance(value, dict | None):
        raise UserError(f"{name} must hold lines of `key: value`; see jobs/recipes for examples")
    keys = [key.replace("-", "_") for key in value or {}]
    if twice := [key for key in keys if keys.count(key) > 1]:
        raise UserError(f"{name}: {twice[0]} is given twice; keep one")
    return {k: v for k, v in zip(keys, (value or {}).values(), strict=True) if v is not None}
