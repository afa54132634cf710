"""Commands through the real engine."""

import re
import shutil
import venv
from pathlib import Path

import pytest

import study
from tests.support import ROOT, inline, trace, trained, write

EXAMPLES = ROOT / "docs/examples"
READ = r"read: {dev.loss: 'val loss (\S+)', test.loss: 'test loss (\S+)'}"
SCRIPT = """
import os, sys, time
gap, seed = float(sys.argv[1]), int(sys.argv[2])
for epoch in range(1, 5):
    print("val loss", gap + abs(epoch - 3))
    print("test loss", 10 * epoch + seed % 10)
    time.sleep(0.1 if seed > 9 else 0)
print(gap, seed, file=open(os.environ["TRACE"], "a"))
"""


def spec(command, more="seeds: 2"):
    write("train.py", SCRIPT)
    write("study.yaml", f"command: {command}\nparams: {{gap: 1}}\nmetric: loss\n{READ}\n{more}")


@pytest.mark.parametrize("name", ["argparse", "hydra", "lightning", "trainer"])
def test_a_recipe_finds_what_matters(name):
    shutil.copytree(EXAMPLES / name, name)
    before = sorted(Path(name).rglob("*"))
    recipe = Path(name, f"{name}.yaml")
    assert recipe.read_text() in (ROOT / "docs/commands.md").read_text()
    tables = inline("seeds=1", spec=recipe).tables
    assert list(tables.runs.status) == ["done", "done"], list(tables.runs.error)
    full, ablated = tables.runs["test_acc" if name == "lightning" else "test_accuracy"]
    assert full > 1.2 * ablated
    assert list(tables.epochs.epoch) == [1, 2, 3, 4, 5] * 2
    assert sorted(Path(name).rglob("*")) == before
    with Path(name, "train.py").open("a") as script:
        script.write("# a comment\n")
    assert trained("seeds=1", spec=recipe) == 0
    if name == "hydra":
        config = Path("hydra/config.yaml")
        config.write_text(config.read_text().replace("epochs: 5", "epochs: 1"))
        assert list(inline("seeds=1", spec=recipe).tables.epochs.epoch) == [1, 1]


def test_a_script_s_runs_are_cached_until_its_code_changes():
    spec("python train.py {gap} {seed}")
    runs = inline().tables.runs
    assert (list(runs.best_epoch), list(runs.test_loss)) == ([3, 3], [30, 31])
    write("train.py", SCRIPT + "# a comment")
    write("notes.txt", "a new neighbour")
    assert trained() == 0
    assert trained(spec="results/study/spec.yaml") == 0
    write("train.py", SCRIPT.replace("10 * epoch", "20 * epoch"))
    assert list(inline().tables.runs.test_loss) == [60, 61]


def test_a_search_stops_a_script_s_poor_trials():
    search = "search: {space: {params.gap: {float: [0, 9]}}, trials: 10, sampler: random}\nseeds: 1"
    spec("python train.py {gap} {seed}", search)
    tables = inline().tables
    pruned = tables.trials[tables.trials.state == "pruned"]
    finished = {float(line.split()[0]) for line in trace()}
    assert len(pruned) and len(finished) < 10
    assert tables.runs.dev_loss[0] == min(finished)


def test_a_crash_fails_the_run_whatever_it_printed():
    spec("python train.py {gap} {seed}", "seeds: 1")
    write("train.py", SCRIPT + "raise MemoryError('no room')")
    [run] = inline().tables.runs.itertuples()
    assert run.status == "failed"
    assert re.search("exit code 1.*MemoryError: no room", run.error, re.DOTALL)


def test_a_program_in_another_language():
    write("train.sh", 'echo "val loss $(($1 + $2))"; echo "test loss 5"; echo weights > "$3/model"')
    spec("sh train.sh {gap} {seed} {dir}")
    runs = inline().tables.runs
    assert list(runs.dev_loss) == [1, 2]
    assert (study.artifacts("results/study", runs.run_id[0]) / "model").read_text() == "weights\n"
    write("train.sh", 'echo "val loss 7"; echo "test loss 5"')
    assert list(inline().tables.runs.dev_loss) == [7, 7]


def test_a_script_in_another_python_environment(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    write(next((tmp_path / "env").glob("lib/*/site-packages")) / "only_there.py", "LOSS = 4")
    spec(f"{tmp_path}/env/bin/python train.py {{gap}}", "seeds: 1")
    write("train.py", "import only_there\nprint('val loss', only_there.LOSS, 'test loss 1')")
    assert list(inline().tables.runs.dev_loss) == [4]


@pytest.mark.parametrize("is_linked", [False, True])
def test_old_scores_are_neither_read_nor_touched(tmp_path, is_linked):
    old = write(tmp_path / "disk/scores.jsonl" if is_linked else "out/scores.jsonl", '{"val_loss": 0}\n')
    if is_linked:
        Path("out").symlink_to(old.parent)
    write("train.py", """print('{"val_loss": 3}', file=open("out/scores.jsonl", "a"))""")
    write("study.yaml", "command: python train.py {json}\nread_from: out/*.jsonl\nmetric: loss\nseeds: 2")
    assert list(inline().tables.runs.dev_loss) == [3, 3]
    assert old.read_text() == '{"val_loss": 0}\n'
    assert trained() == 0
