from pathlib import Path

import pytest
from rich.console import Console

from study.engine.dispatcher import Dispatcher
from study.session.invocation import open_sessions
from study.store.writer import Writer
from tests.support import inline, write

pytestmark = pytest.mark.usefixtures("project")


def test_runs_killed_for_their_neighbours_memory_get_a_last_try_alone():
    [session] = open_sessions(["study.yaml"], [], Console(quiet=True))
    session.open(Writer())
    session.look_up()
    dispatcher, crowds = Dispatcher([session.work()]), []
    dispatcher.slots = 4
    while not dispatcher.is_over:
        crowd = [name for name in "abcd" if dispatcher.next_job(name)]
        crowds.append(len(crowd))
        for name in crowd:
            dispatcher.end_job(name, "2 worker(s) were killed due to the node running low on memory.")
    session.writer.flush()
    assert crowds == [4, 4, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("crash", "cause"), [("ctypes.string_at(0)", "Segmentation fault"), ("os._exit(0)", "exit code 0")]
)
def test_a_crash_fails_its_run_alone_and_names_the_cause(crash, cause):
    body = f"print('last words'); params['width'] == 8 and {crash}; return {{'dev': {{'accuracy': 1}}}}"
    write("job.py", f"import ctypes, os\ndef fit(params, seed):\n    {body}")
    runs = inline("seeds=1").tables.runs
    assert runs["status"].tolist() == ["done", "failed"]
    assert f"{cause}, in each of 3 attempts" in runs["error"][1]
    assert Path(f"results/study/logs/{runs['run_id'][1]}.log").read_text().count("last words") == 3
