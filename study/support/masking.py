"""Keeps credentials out of whatever is stored or shown."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

HIDDEN = "<hidden>"
_ALWAYS_SECRET = re.compile(
    r"passw(or)?d|passphrase|secret|credentials?$|(api|access|private|auth)_?(key|token)"
)
_OFTEN_SECRET = re.compile(r"(^|_)(token|key|key_id|pwd)$")
# A tokenizer's special tokens, and the keys of a record or a dict, are ordinary settings.
_ORDINARY = re.compile(
    r"(^|_)(pad|eos|bos|unk|sep|cls|mask|start|end|stop|special|image|pool(ing)?|sort|group|label|text|input"
    r"|output|target|feature|metric|monitor|column|data|split|obs|state|index|cache)_(token|key)$"
)
_SHORTEST_SECRET = 8  # of a value whose name alone does not settle it
_URL_PASSWORD = re.compile(r"(://[^\s/:@]*:|://(?=[\w-]{16,}@))[^\s/]+@")  # or a token as the user's name
_ASSIGNMENT = re.compile(r"""(?<![\w.-])(--[\w.-]+ +(?!-)|[\w.-]+=|[\w.-]+["']: )(["']?)([^\s"'&,)}]+)""")


def is_secret(name: str, value: Any) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name.rpartition(".")[2]).lower()
    if _ALWAYS_SECRET.search(words):
        return (isinstance(value, str) and bool(value)) or (type(value) is int and value > 999)
    is_long_text = isinstance(value, str) and len(value) >= _SHORTEST_SECRET
    if words.endswith("_key") and re.fullmatch(r"[a-z_.]{,24}", str(value)):
        return False  # such a value names a column or an entry
    return is_long_text and bool(_OFTEN_SECRET.search(words)) and not _ORDINARY.search(words)


def masked(value: Any, name: str = "") -> Any:
    """Settings, nested or dotted, without their secrets."""
    if isinstance(value, Mapping):
        return {key: masked(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, name) for item in value]
    if is_secret(name, value):
        return HIDDEN
    return masked_text(value) if isinstance(value, str) else value


def masked_text(text: str) -> str:
    """Without the passwords in its URLs, and the values of `--api-key x` and `token=x`."""

    def assignment(match: re.Match[str]) -> str:
        return match[1] + match[2] + HIDDEN if is_secret(match[1].strip("-=:'\" "), match[3]) else match[0]

    if "://" in text:
        text = _URL_PASSWORD.sub(rf"\1{HIDDEN}@", text)
    lower = text.lower()
    mentions_one = any(word in lower for word in ("key", "token", "pass", "secret", "credential", "pwd"))
    return _ASSIGNMENT.sub(assignment, text) if mentions_one else text


def secrets_in(value: Any, name: str = "") -> Iterator[tuple[str, str]]:
    """Each secret among some settings, with its name."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, name)
    elif is_secret(name, value):
        yield name, str(value)


class Redactor:
    """For a run's output and errors, which may quote a secret without its name."""

    def __init__(self, settings: Mapping[str, Any], environment: Mapping[str, str] = os.environ) -> None:
        variables = ((name, value) for name, value in environment.items() if name not in ("PWD", "OLDPWD"))
        self._secrets = [
            *_at_least(4, secrets_in(settings)),
            *_at_least(_SHORTEST_SECRET, (pair for pair in variables if is_secret(*pair))),
        ]

    def __call__(self, text: str) -> str:
        text = masked_text(text)
        for name, secret in self._secrets:
            text = text.replace(secret, f"<{name}>")
        return text


def _at_least(length: int, secrets: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name, secret) for name, secret in secrets if len(secret) >= length]
