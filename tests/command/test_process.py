import gzip
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command.runs import curve, fit
from tests.support import write

READ = {"dev.loss": r"val loss (\S+)"}
SCRIPTS = {
    "names": """
        import sys, pickle, helper
        class Model: ...
        print(sys.argv, sys.path[0], __name__, __file__, __package__, sorted(globals()), helper.__file__)
        print(pickle.loads(pickle.dumps(Model())).__class__, sys.orig_argv[1:], sys.stdout.encoding)
    """,
    "shutdown": """
        import atexit, logging, sys, threading, time
        class Last:
            def __del__(self): print("deleted")
        last = Last()
        atexit.register(lambda: print("at exit", sys.modules["__main__"].Last))
        threading.Thread(target=lambda: (time.sleep(0.05), print("thread"))).start()
        threading.Thread(target=time.sleep, args=[600], daemon=True).start()
        sys.exit("a message")
    """,
    "pools": """
        import multiprocessing, concurrent.futures
        def double(n): return 2 * n
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(double, [1, 2]))
            concurrent.futures.ThreadPoolExecutor().submit(print, "left running")
    """,
    "traceback": "def train():\n    1 / 0\ntrain()",
    "syntax": "def train(:",
    "exit code": "import argparse\nargparse.ArgumentParser().parse_args()",
}


@pytest.mark.parametrize("start", [["tools/train.py"], ["-m", "tools.train"]], ids=["file", "module"])
@pytest.mark.parametrize("kind", SCRIPTS)
def test_a_forked_script_behaves_as_under_plain_python(kind, start):
    write("tools/train.py", SCRIPTS[kind])
    write("tools/helper.py", ""), write("helper.py", "")
    plain = subprocess.run(
        [sys.executable, *start, "a b"],
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    forked = fit(["python", *start, "a b"], before="import subprocess; subprocess.Popen.__init__ = None")
    assert forked.log.partition("\n")[2] == plain.stdout
    assert (f"exit code {plain.returncode}." in forked.error) == bool(plain.returncode)


def test_files_left_open_are_written_out():
    write("helper.py", "import gzip\npacked = gzip.open('b.gz', 'wt')\npacked.write('b')")
    write("train.py", "import helper, os\nos.kept = open('a', 'w')\nos.kept.write('a')\ndef f(): ...")
    fit("python train.py")
    assert (Path("a").read_text(), gzip.decompress(Path("b.gz").read_bytes())) == ("a", b"b")


def test_a_fork_keeps_the_seed_and_leaves_the_caller_s_folders():
    write("train.py", "import random\nprint('val loss', random.random())")
    before = "import tempfile; ours = tempfile.TemporaryDirectory(prefix='ours', dir='.')"
    done = fit("python train.py", read=READ, before=before)
    assert curve(done.results) == [random.Random(7).random()]
    write("train.py", "")
    check = before + "; import atexit, os; me = os.getpid()"
    check += "; atexit.register(lambda: os.getpid() == me and print(os.path.isdir(ours.name)))"
    assert fit("python train.py", before=check).log.splitlines()[-1] == "True"


@pytest.mark.parametrize(
    ("command", "first_line", "is_reused"),
    [
        ("python3 -u train.py", "", True),
        (f"{sys.executable} train.py", "", True),
        ("python -O train.py", "", False),
        ("WIDTH=3 python train.py", "", False),
        ("python train.py", "import os; os.environ['OMP_NUM_THREADS'] = '2'", False),
    ],
)
def test_loaded_libraries_are_reused_only_where_that_changes_nothing(command, first_line, is_reused):
    write("train.py", f"{first_line}\nimport sys, study\nprint('val loss', int('wave' in sys.modules))")
    assert curve(fit(command, read=READ, before="import wave").results) == [is_reused]


def test_a_script_s_own_module_wins_over_a_loaded_library():
    write("tqdm.py", "loss = 5")
    write("train.py", "import tqdm\nprint('val loss', tqdm.loss)")
    assert curve(fit("python train.py", read=READ, before="import tqdm").results) == [5]


@pytest.mark.parametrize("command", ["python train.py", "python -O train.py"])
def test_output_is_read_as_it_comes(command):
    script = """
        import os, signal
        signal.alarm(30)
        print("val loss 2")
        while not os.path.exists("seen"): pass
        print("val loss 1")
    """
    write("train.py", script)
    assert curve(fit(command, read=READ, after_each="open('seen', 'w')").results) == [2, 1]


def test_a_process_left_behind_does_not_hold_the_run_up():
    write("train.sh", "(while [ ! -e over ]; do sleep 0.05; done) &\nprintf 'val loss 1'")
    try:
        assert curve(fit("sh train.sh", read=READ).results) == [1]
    finally:
        Path("over").touch()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("print('Val loss: 3')", r"read.dev.loss: 'val loss (\S+)' never matched"),
        ("print('val loss 1')", r"read.test.f1: 'f1 (\S+)' never matched"),
        ("print('val loss 1 f1 1'); raise SystemExit(3)", "exit code 3"),
        ("import os; os.kill(os.getpid(), 9)", "signal 9 (Killed)"),
    ],
)
def test_a_failure_shows_the_last_lines(script, message):
    write("train.py", f"for line in range(99): print('line', line)\n{script}")
    error = fit("python train.py", read=READ | {"test.f1": r"f1 (\S+)"}).error
    assert message in error
    assert "line 98" in error and "line 50" not in error


def test_a_missing_program_is_named():
    assert "cannot start no-such-program: No such file" in fit("no-such-program").error
    assert "can't open file" in fit("python missing.py").error
