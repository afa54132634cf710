"""Checkpoints and artifacts: straight to the storage or through the driver, and never half of one."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import study
from study.cli import main
from study.store.depot import Depot, Porter
from study.store.filesystem import Folder
from study.support.filesystem import GivenUp
from tests.store.relays import InProcess
from tests.support import inline, stored, trace, wait_for, write

NAME = "unfinished/run.1.zip"
ONE_RUN = "variants=null", "seeds=1", "resources.checkpoint_seconds=0"
KEEPS = """
import os

def fit(params, seed, context):
    open(os.environ["TRACE"], "a").write("trained\\n")
    (context.artifacts / "model").write_text(str(params["width"]))
    return {"dev": {"accuracy": 1}}
"""


@pytest.fixture(scope="module", autouse=True)
def small_chunks():
    with pytest.MonkeyPatch.context() as patch:
        for module in ("depot", "filesystem"):
            patch.setattr(f"study.store.{module}.CHUNK_BYTES", 100)
        yield


def depot_in(root, sees):
    """The driver's store is `root/store`. The worker finds `root/<sees>` in its place."""
    (root / "spool").mkdir()
    return Depot(str(root / sees), InProcess(Porter(Folder(str(root / "store")), root / "spool")))


def files_in(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if path.is_file()}


@given(st.integers(1, 4), st.integers(-1, 1), st.randoms(use_true_random=True), st.booleans())
def test_a_file_arrives_whole_and_comes_back(chunks, extra, random, is_shared):
    content = random.randbytes(100 * chunks + extra)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        depot = depot_in(root, "store" if is_shared else "another disk")
        (root / "sent").write_bytes(content)
        assert depot.put(root / "sent", NAME).size == len(content)
        depot.get(NAME, root / "back")
        depot.get("unfinished/gone.zip", root / "gone")
        assert files_in(root) == {"sent", "back", "gone", f"store/{NAME}"}
        assert [(root / name).read_bytes() for name in (f"store/{NAME}", "back", "gone")] == [content] * 2 + [
            b""
        ]
        assert depot.relay.asked.count("receive") == (0 if is_shared else chunks + (extra > 0))


def test_a_node_s_copy_of_the_store_is_not_taken_for_the_store(tmp_path):
    write(tmp_path / "store/claims/study.json", "{}")
    shutil.copytree(tmp_path / "store", tmp_path / "copy")
    depot_in(tmp_path, "copy").put(write(tmp_path / "sent", "weights"), NAME)
    assert [(tmp_path / place / NAME).exists() for place in ("store", "copy")] == [True, False]


def test_a_worker_that_can_read_but_not_write_turns_to_the_driver(tmp_path):
    write(tmp_path / "mount/results", "a file where the folder should be")
    (tmp_path / "mount/unfinished").symlink_to(tmp_path / "store/unfinished")
    depot = depot_in(tmp_path, "mount")
    depot.put(write(tmp_path / "sent", "weights"), "results/run/artifacts.1.zip")
    assert depot._reaches_storage
    assert (tmp_path / "store/results/run/artifacts.1.zip").read_text() == "weights"


@pytest.mark.parametrize("sees", ["store", "another disk"])
def test_an_upload_is_invisible_until_whole_and_one_given_up_leaves_nothing(tmp_path, sees):
    seen = []

    def proceed():
        seen.append((tmp_path / "store" / NAME).exists())
        if len(seen) == 3:
            raise GivenUp

    with pytest.raises(GivenUp):
        depot_in(tmp_path, sees).put(write(tmp_path / "sent", "w" * 500), NAME, proceed)
    assert (seen, files_in(tmp_path)) == ([False] * 3, {"sent"})


def test_training_goes_on_during_an_upload_and_a_death_keeps_the_latest_checkpoint(project, monkeypatch):
    write(
        "job.py",
        """
        import os, time

        def fit(params, seed, context):
            done = int((context.resume / "epoch").read_text()) if context.resume else 0
            for epoch in range(done + 1, 10):
                (context.checkpoint / "epoch").write_text(str(epoch))
                yield {"dev": {"accuracy": done}}
                while not os.path.exists(os.environ["TRACE"]):  # until the first upload has begun
                    time.sleep(0.01)
                if epoch == 8:
                    print("trained", file=open(os.environ["TRACE"], "a"), flush=True)
                    os._exit(1)
        """,
    )
    upload, sent = Folder.upload, []

    def slowly(folder, name, *arguments):
        Path(os.environ["TRACE"]).touch()
        wait_for(trace)
        sent.append(name)
        upload(folder, name, *arguments)

    monkeypatch.setattr(Folder, "upload", slowly)
    assert inline(*ONE_RUN).tables.epochs["dev_accuracy"].tolist() == [0] * 8 + [8]
    assert len(sent) <= 3  # the first, the eighth, and perhaps the ninth
    assert not files_in(Path("results/.store/unfinished"))


def test_a_storage_that_fails_stops_the_study_after_one_training(project, monkeypatch):
    def full(*_):
        raise study.StudyError("cannot use results: No space left on device")

    write("job.py", KEEPS)
    monkeypatch.setattr(Folder, "upload", full)
    with pytest.raises(study.StudyError, match="No space left"):
        inline()
    assert (trace(), stored()) == (["trained"], {})


def test_clean_frees_artifacts_with_their_result_and_those_that_no_result_names(project):
    write("job.py", KEEPS)
    inline(*ONE_RUN)
    run_id = inline(*ONE_RUN, force=True).tables.runs["run_id"][0]
    [folder] = Path("results/.store/results").iterdir()
    write(folder / "artifacts.abandoned.zip", "its driver was killed")
    for file in folder.iterdir():
        os.utime(file, (1, 1))
    write(folder / "artifacts.arriving.zip", "its result is about to be written")
    assert main(["clean", "--yes"]) == 0
    kept = json.loads(stored()[run_id])["artifacts"]["name"]
    assert {file.name for file in folder.glob("*.zip")} == {kept, "artifacts.arriving.zip"}
    write(next(folder.glob("*.json")), "damaged")
    assert main(["clean", "--yes"]) == 0
    assert (folder / kept).exists()
