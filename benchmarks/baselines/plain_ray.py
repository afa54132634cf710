"""Ray Tune as it comes, but on loopback."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from study.engine.cluster import FOR_DRIVER, embedded_ray


@contextmanager
def plain_ray(loggers: bool) -> Iterator[None]:
    with embedded_ray(spare_workers=True, env_vars={"OMP_NUM_THREADS": "1"}):
        for name in FOR_DRIVER:  # what the engine changes about Tune
            del os.environ[name]
        os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = str(int(not loggers))
        yield
