import json
from pathlib import Path

import pytest

from tests.command.runs import curve, fit
from tests.support import write

EXPECTED = [
    {"epoch": 1, "dev": {"loss": 0.5}},
    {"epoch": 2, "dev": {"loss": 0.25}},
    {"epoch": 3, "dev": {"loss": 0.75}},
    {"test": {"f1": 0.125}},
]
ROWS = [
    {"val_loss": 0.5, "test_f1": 1},
    {"val_loss": 0.25, "test_f1": 0.125},
    {"val_loss": 0.75, "test_f1": 0},
]
CSV = "val_loss,test_f1\n0.5,1\n0.25,0.125\n0.75,0"
FILES = {
    "plain.csv": CSV,
    "excel.csv": "\ufeffMy run\r\n\r\n"
    + CSV.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "tabs.tsv": CSV.replace(",", " \t "),
    "last.csv": "epoch,val_loss,test_f1\n0,0.5,\n1,0.25,\n2,0.75,\n3,,0.125\n",
    "lines.jsonl": "\n\n".join(map(json.dumps, ROWS)),
    "list.json": json.dumps(ROWS, indent=1),
    "history.json": json.dumps({"val_loss": [0.5, 0.25, 0.75], "test_f1": 0.125}),
    "state.json": json.dumps({"test_f1": 0.125, "log": [{"val_loss": row["val_loss"]} for row in ROWS]}),
}


def read_back(name, text, **keys):
    Path("given").write_bytes(text.encode())
    return fit(["cp", "given", name], read_from=name, **keys)


@pytest.mark.parametrize("name", FILES)
def test_each_layout_gives_the_same_scores(name):
    named = read_back(name, FILES[name], read={"dev.loss": "val_loss", "test.f1": "test_f1"})
    assert named.results == EXPECTED, named.error
    assert json.dumps(read_back(name, FILES[name]).results).lower() == json.dumps(EXPECTED)


def test_a_log_file_is_read_with_patterns():
    assert curve(read_back("train.log", "loss 2\nloss 1", read={"dev.loss": r"loss (\S+)"}).results) == [2, 1]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "epoch,objective\n1,2\n", "found no dev.loss in a.csv (it has epoch, objective)"),
        ("a.csv", "epoch,val_loss\n1,0,5\n", "a.csv: the row 1,0,5 has more cells than the header"),
        ("a.json", '{"val_loss": 1', "a.json: not JSON"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, text, message):
    assert message in read_back(name, text).error


def test_scores_that_were_there_before_the_run_never_count():
    write("logs/version_0/metrics.csv", "val_loss\n0\n")
    assert "wrote no file that matches" in fit("true", read_from="logs/*/metrics.csv").error
    write("scores.jsonl", '{"val_loss": 0}\n')
    write("train.py", """print('{"val_loss": 3}', file=open("scores.jsonl", "a"))""")
    assert curve(fit("python train.py", read_from="scores.jsonl").results) == [3]


def test_files_behind_a_link_stay_where_they_are(tmp_path):
    theirs = write(tmp_path / "elsewhere/scores.csv", "val_loss\n0\n")
    Path("out").symlink_to(theirs.parent)
    assert "wrote no file" in fit("true", read_from="out/scores.csv").error
    assert theirs.exists()


def test_two_trainings_are_not_read_as_one():
    write("train.py", "for n in (1, 2):\n    print(f'val_loss\\n{n}\\n3', file=open(f'fold{n}.csv', 'w'))")
    assert "both fold1.csv and fold2.csv hold dev.loss" in fit("python train.py", read_from="fold*.csv").error


WRITERS = {
    "out.csv": "print('val_loss\\n' + '\\n'.join(map(str, losses)), file=open('out.csv', 'w'))",
    "out.jsonl": "print(json.dumps({'val_loss': losses[-1]}), file=open('out.jsonl', 'a'))",
    "out-*.json": "json.dump({'log': [{'val_loss': loss} for loss in losses]}, open(f'out-{epoch}.json', 'w'))",
    "runs": "board.add_scalar('Loss/val', losses[-1], epoch); board.flush()",
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_followed_while_the_script_runs(name):
    """The script goes on only once its last epoch has been given out."""
    script = f"""
        import json, os, signal, sys, time
        sys.modules["torch"] = None  # optional for tensorboardX, and slow to import
        signal.alarm(30)
        {"import tensorboardX; board = tensorboardX.SummaryWriter(flush_secs=0.01)" if name == "runs" else ""}
        for epoch in range(3):
            losses = [3, 1, 2][: epoch + 1]
            {WRITERS[name]}
            while not os.path.exists(f"seen-{{epoch + 1}}"):
                time.sleep(0.01)
    """
    write("train.py", script)
    done = fit("python train.py", final=False, read_from=name, after_each="open(f'seen-{len(found)}', 'w')")
    assert curve(done.results) == [3, 1, 2], done.error


def test_tensorboard_scores_pair_up_by_step_across_folders():
    script = """
        import sys; sys.modules["torch"] = None  # optional for tensorboardX, and slow to import
        from tensorboardX import SummaryWriter
        for split, losses in {"test": [7, 8, 9], "validation": [3, 1, 2]}.items():
            with SummaryWriter(f"runs/{split}") as board:
                board.add_text("note", "hello")
                for step, loss in enumerate(losses):
                    board.add_scalar("loss", loss, 10 * step)
    """
    write("train.py", script)
    for read in ({}, {"dev.loss": "validation/loss", "test.loss": "test/loss"}):
        done = fit("python train.py", read_from="runs", read=read)
        assert (curve(done.results), done.results[-1]) == ([3, 1, 2], {"test": {"loss": 8}}), done.error
