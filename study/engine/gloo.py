"""Gloo listens where the machine's name points. On Ubuntu that is 127.0.1.1, which no other node reaches."""

import os
from dataclasses import dataclass
from typing import Any

import psutil
import ray
from ray.train.torch import TorchConfig

INTERFACE = "GLOO_SOCKET_IFNAME"


def gloo_variables() -> dict[str, str]:
    """They name the interface on which Ray reaches this node, unless the user has chosen one."""
    if INTERFACE in os.environ:
        return {INTERFACE: os.environ[INTERFACE]}
    ours = ray.util.get_node_ip_address()
    for name, addresses in psutil.net_if_addrs().items():
        if any(each.address == ours for each in addresses):
            return {INTERFACE: name}
    return {}


@dataclass
class GlooConfig(TorchConfig):
    backend: str = "gloo"

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(TorchConfig().backend_cls):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        worker_group.execute(_choose_interface)
        super().on_start(worker_group, backend_config)


def _choose_interface() -> None:
    os.environ.update(gloo_variables())
