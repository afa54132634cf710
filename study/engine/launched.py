"""A cluster that `ray up` started: finding its head from outside, and ending it from within."""

import json
import subprocess
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from study.engine.placement import LAUNCH_FILE
from study.errors import StudyError

TEARDOWN_TRIES = 5


class ClusterIsDown(StudyError):
    pass


@dataclass(frozen=True)
class Login:
    address: str
    user: str
    key: str | None
    proxy_command: str | None


def read_launcher_file(file: Path) -> dict[str, Any]:
    try:
        config = YAML(typ="safe").load(file)
    except (OSError, YAMLError) as error:
        raise StudyError(f"{file}: {getattr(error, 'strerror', error)}") from None
    if not (isinstance(config, dict) and isinstance(config.get("provider"), dict)):
        raise StudyError(f"{file} has no `provider`; first name the file that `ray up` took, then the spec")
    if config.get("docker"):
        raise StudyError(f"{file}: docker: a study cannot be sent into a container; use `ray job submit`")
    return config


def is_rented(config: Mapping[str, Any]) -> bool:
    """Whether its machines, and their disks, end with the cluster."""
    return config["provider"].get("type") != "local"


def find_head(config: dict[str, Any], file: Path) -> Login:
    provider = config["provider"]
    # Of one's own machines, Ray notes which are up in /tmp, and so forgets it when the laptop restarts.
    address = provider.get("external_head_ip") or provider.get("head_ip")
    if not address:
        config, address = _ask_provider(config, file)
    auth = config.get("auth") or {}
    if "ssh_user" not in auth:
        raise StudyError(f"{file}: auth.ssh_user: is required")
    return Login(address, auth["ssh_user"], auth.get("ssh_private_key"), auth.get("ssh_proxy_command"))


def end_cluster() -> None:
    """On the head, from a process that is not Ray's. One's own workers stop when they miss the head."""
    launch_file = Path.home() / LAUNCH_FILE
    subprocess.run(["ray", "stop"])  # first, or the autoscaler would replace the workers
    if is_rented(json.loads(launch_file.read_text())):
        for _ in range(TEARDOWN_TRIES):
            if subprocess.run(["ray", "down", "--yes", "--workers-only", launch_file]).returncode == 0:
                break
        subprocess.run(["sudo", "shutdown", "-h", "now"])


def _ask_provider(config: dict[str, Any], file: Path) -> tuple[dict[str, Any], str]:
    """The settings with the key that Ray chose, and the head's address."""
    from ray.autoscaler import sdk

    try:
        with redirect_stdout(StringIO()):
            address = sdk.get_head_node_ip(config)
            return sdk.bootstrap_config(config), address
    except Exception as error:  # each cloud's library has its own
        if "Head node of cluster" in str(error):
            raise ClusterIsDown(f"the cluster is not up; start it with `ray up {file}`") from None
        raise StudyError(f"{file}: cannot find the head: {error}") from error
