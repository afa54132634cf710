import time

from study.session import invocation
from study.session.training import Training
from tests.support import inline


def test_a_slow_preparation_is_announced(project, monkeypatch):
    monkeypatch.setattr(invocation, "SILENT_SECONDS", 600)
    assert "Preparing" not in inline("seeds=1").output

    monkeypatch.setattr(invocation, "SILENT_SECONDS", 0)
    prepare = Training.prepare
    monkeypatch.setattr(Training, "prepare", lambda *given: (time.sleep(0.5), prepare(*given)))
    assert "Preparing the code and data" in inline("seeds=2").output
