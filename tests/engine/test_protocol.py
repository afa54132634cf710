"""What a trainable may give, and what happens when it goes wrong."""

import io
import random
from pathlib import Path

import pytest
from rich.console import Console

import study
from study.report import print_gains, write_report
from tests.support import inline, write

pytestmark = pytest.mark.usefixtures("project")
ONE_RUN = ["variants=null", "seeds=1"]


def run(body, *overrides, signature="params, seed"):
    write("job.py", f"import math, os, random, sys\nimport numpy as np\ndef fit({signature}):\n    {body}")
    return inline(*overrides)


@pytest.mark.parametrize(
    "body",
    [
        "return {'dev': {'accuracy': 0.5}, 'test': {'accuracy': 0.25}}",
        "return [{'dev': {'accuracy': np.float32(0.5)}, 'test': {'accuracy': np.array([[1], [0], [0], [0]])}}]",
        "yield {'dev': {'accuracy': [True, False]}}; yield {'dev': {'accuracy': 0}}; "
        "yield {'test': {'accuracy': 0.25}}",
        "yield {'dev': {'accuracy': 0.5}}; return {'test': {'accuracy': 0.25}}",
        "yield {'dev': {'accuracy': 0.5}, 'test': {'accuracy': 0.25}}; "
        "yield {'dev': {'accuracy': 0.5}, 'test': {'accuracy': 1}}",
    ],
)
def test_each_form_of_result_means_the_same(body):
    runs = run(body).tables.runs
    assert runs[["best_epoch", "dev_accuracy", "test_accuracy"]].drop_duplicates().values.tolist() == [
        [1, 0.5, 0.25]
    ]


def test_a_loss_picks_its_lowest_epoch_and_lower_is_better():
    body = "yield from ({'dev': {'loss': params['width'] + e + seed / 9 * params['width'] ** 0.1}} for e in (3, 1, 2))"
    tables = run(body, "metric=loss", "seeds=4").tables
    assert set(tables.runs["best_epoch"]) == {2}
    assert tables.gains["verdict"].tolist() == ["baseline", "better"]
    assert tables.manifest.split == "dev"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return 0.5", "the trainable gave 0.5; a result looks like"),
        ("return {'accuracy': 0.5}", "a result looks like"),
        ("return {'test': {'accuracy': 1}}", "gave no dev score"),
        ("return {'dev': {'acc': 1}}", "metric accuracy is not among the dev scores: acc"),
        ("return {'dev': {'accuracy': 'high'}}", "dev accuracy must be a number"),
        ("return {'dev': {'accuracy': []}}", "dev accuracy must be a number"),
        (
            "yield {'dev': {'accuracy': 1}}; yield {'dev': {'accuracy': 0}, 'test': {'accuracy': 0}}",
            "has no test score",
        ),
        (
            "yield from [{'dev': {'accuracy': 1}}, {'test': {'accuracy': 0}}] * 2",
            "but another epoch followed",
        ),
        ("sys.exit(3)", "SystemExit: 3"),
        ("bytearray(2**60)", "MemoryError"),
    ],
)
def test_a_bad_result_fails_with_its_cause(body, message):
    runs = run(body).tables.runs
    assert list(runs["status"]) == ["failed"] * 4
    assert message in runs["error"][0]


def test_failed_and_diverged_runs_are_counted_and_only_failed_ones_retried(project):
    body = "return {'dev': {'accuracy': [1 / (seed - 1), math.nan if seed == 2 else params['width']]}}"
    tables = run(body, "seeds=4").tables
    assert tables.runs["status"].tolist() == ["done", "failed", "diverged", "done"] * 2
    assert tables.gains[["seeds", "failed", "diverged"]].values.tolist() == [[2, 1, 1]] * 2
    assert tables.runs["error"][1].splitlines()[1].strip() == 'File "job.py", line 4, in fit'
    again = inline("seeds=4")
    assert (again.progress.failed, again.progress.cached) == (2, 6)


def test_a_study_whose_first_runs_all_fail_alike_stops_early():
    session = run("raise KeyError('gone')", "seeds=50")
    assert session.progress.failed == 5
    assert "KeyError: 'gone'" in session.streak.common_failure.error


def test_one_broken_variant_does_not_stop_the_others():
    session = run("return {'dev': {'accuracy': 1 / (params['width'] - 64)}}", "seeds=8")
    assert (session.progress.failed, session.progress.done, session.streak.common_failure) == (8, 8, None)


def test_global_random_state_follows_the_seed_and_params_are_fresh():
    body = "params['list'].append(1); return {'dev': {'accuracy': random.random() + len(params['list'])}}"
    write("study.yaml", "trainable: job.py:fit\nparams: {list: []}\nmetric: accuracy")
    assert run(body).tables.runs["dev_accuracy"].tolist() == [
        random.Random(seed).random() + 1 for seed in range(3)
    ]


def test_the_context_gives_inputs_and_keeps_artifacts():
    write("data/score.txt", "0.75")
    body = "(context.artifacts / 'model').write_text(str(seed)); "
    body += "return {'dev': {'accuracy': float((context.inputs['corpus'] / 'score.txt').read_text())}}"
    session = run(body, "inputs={corpus: data}", signature="params, seed, context")
    last = session.tables.runs.iloc[-1]
    assert last["dev_accuracy"] == 0.75
    assert (study.artifacts("results/study", last["run_id"]) / "model").read_text() == "1"


def test_output_is_kept_without_credentials(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "very-secret-key")
    session = run(
        "os.system('echo key $AWS_SECRET_ACCESS_KEY'); raise ValueError(os.environ['AWS_SECRET_ACCESS_KEY'])"
    )
    log = Path("results/study/logs", f"{session.tables.runs['run_id'][0]}.log").read_text()
    assert "key <AWS_SECRET_ACCESS_KEY>" in log
    assert "very-secret" not in log + session.tables.runs.to_csv()


def test_a_failed_run_goes_on_from_its_checkpoint_next_time(monkeypatch):
    write(
        "job.py",
        """
        import os
        def fit(params, seed, context):
            start = int((context.resume / "epoch").read_text()) if context.resume else 0
            for epoch in range(start + 1, 6):
                assert epoch < 4 or "STUDY_MENDED" in os.environ
                if epoch % 2 == 0:
                    (context.checkpoint / "epoch").write_text(str(epoch))
                yield {"dev": {"accuracy": epoch, "start": start}}
        """,
    )
    assert inline("seeds=1", "resources.checkpoint_seconds=0").progress.failed == 2
    monkeypatch.setenv("STUDY_MENDED", "1")
    epochs = inline("seeds=1").tables.epochs.head(5)
    assert epochs[["dev_accuracy", "dev_start"]].values.tolist() == [[1, 0], [2, 0], [3, 2], [4, 2], [5, 2]]
    assert not list(Path("results/.store/unfinished").iterdir())


HOOKS = """
from study.protocol import Trainable

class Staged(Trainable):
    def first_stage(self, settings):
        return {"params.base": settings["params.lr"]} if "params.lr" in settings else None

    def companions(self, settings, gpu):
        return 2

    def fit(self, settings, seed, context):
        yield from (result for _, result in self.fit_together(settings, {seed: context}))

    def fit_together(self, settings, contexts):
        for seed, context in contexts.items():
            if "params.base" in settings:
                (context.artifacts / "w").write_text(str(seed / settings["params.base"]))
                yield seed, {"dev": {"accuracy": 0}}
            else:
                earlier = float((context.inputs["first_stage"] / "w").read_text())
                yield seed, {"dev": {"accuracy": earlier + settings["params.width"]}}

fit = Staged()
"""


def test_a_first_stage_trains_once_for_each_seed_and_is_shared():
    write("job.py", HOOKS)
    session = inline("seeds=3")
    assert session.progress.done == 3 + 6
    assert session.tables.runs["dev_accuracy"].tolist() == [64, 74, 84, 8, 18, 28]
    assert "its first stage failed" in inline("params.lr=0").tables.runs["error"][0]


@pytest.mark.parametrize("fuse", [True, False])
def test_seeds_train_one_at_a_time_if_they_fail_together_or_may_not_fuse(fuse):
    write(
        "job.py",
        """
        from study.protocol import Trainable

        class Greedy(Trainable):
            def companions(self, settings, gpu):
                return 2

            def fit(self, settings, seed, context):
                yield {"dev": {"accuracy": settings["params.width"]}}

            def fit_together(self, settings, contexts):
                raise RuntimeError("no such kernel")

        fit = Greedy()
        """,
    )
    runs = inline(f"resources.fuse={fuse}").tables.runs
    assert runs["dev_accuracy"].tolist() == [64, 64, 8, 8]
    assert any("no such kernel" in log.read_text() for log in Path("results/study/logs").glob("*")) == fuse


def test_a_missing_score_and_a_change_without_effect_are_pointed_out():
    write(
        "job.py",
        """
        def fit(params, seed):
            scores = {"accuracy": seed, "precision": float("nan") if seed else 0.3}
            return {"dev": scores, "test": scores}
        """,
    )
    tables, terminal = inline().tables, io.StringIO()
    print_gains(tables, Console(file=terminal, width=200))
    assert "narrow scored exactly as the baseline did" in terminal.getvalue()
    assert "higher is better" in terminal.getvalue()
    page = write_report([tables], Path("reports")).read_text()
    assert page.count("1 of 2 seeds, 1 gave no finite test score") == 2


def test_a_search_waits_for_the_first_stage_of_each_trial():
    write("job.py", HOOKS)
    trials = inline("search={space: {params.lr: [0.1, 0.5, 1]}}", slots=3).tables.trials
    assert trials["state"].tolist() == ["complete"] * 6


def test_a_metric_given_on_dev_alone_picks_the_epoch_and_another_leads_the_table():
    tables = run("return {'dev': {'loss': 1}, 'test': {'accuracy': 0.5}}", "metric=loss").tables
    assert (tables.manifest.metric, tables.gains["mean"].tolist()) == ("accuracy", [0.5, 0.5])


def test_a_parser_in_the_users_code_sees_none_of_our_arguments():
    body = "import argparse; argparse.ArgumentParser().parse_args(); return {'dev': {'accuracy': 1}}"
    assert set(run(body).tables.runs["status"]) == {"done"}


@pytest.mark.parametrize(
    ("dev", "scored"),
    [
        ("{'dev': {'accuracy': e / 10}} if e % 2 == 0 else {}", [2, 4, 6]),
        ("{'dev': {'loss': 1, **({'accuracy': e / 10} if e % 2 == 0 else {})}}", [2, 4, 6]),
        ("{'dev': {'accuracy': math.nan if e % 2 else e / 10}}", [2, 4, 6]),
        ("{'dev': {'accuracy': None if e % 3 else e / 10}}", [3, 6]),
        (
            "{'dev': {'accuracy': e / 10, 'note': 'warm', 'matrix': [[1, 2], [3, 4]], 'bleu': None}}",
            [1, 2, 3, 4, 5, 6],
        ),
    ],
)
def test_epochs_without_a_dev_score_keep_their_numbers(dev, scored):
    tables = run(f"yield from ({{'train': {{'loss': 1}}, **({dev})}} for e in range(1, 7))", *ONE_RUN).tables
    assert tables.runs[["status", "best_epoch", "dev_accuracy"]].values.tolist() == [["done", 6, 0.6]]
    assert tables.epochs["epoch"].tolist() == [1, 2, 3, 4, 5, 6]
    assert tables.epochs.dropna(subset="dev_accuracy")["epoch"].tolist() == scored


@pytest.mark.parametrize(
    ("scores", "status"),
    [
        ("1, 2, nan", "diverged"),
        ("nan, 1, nan, 2, nan", "done"),
        ("nan, 1, nan, nan", "diverged"),
        ("1, inf, 2", "diverged"),
    ],
)
def test_a_nan_is_divergence_only_where_the_score_does_not_come_back(scores, status):
    body = f"nan, inf = math.nan, math.inf; yield from ({{'dev': {{'accuracy': s}}}} for s in ({scores}))"
    assert run(body, *ONE_RUN).tables.runs["status"].tolist() == [status]


def test_a_callback_reports_epochs_under_their_own_numbers():
    write(
        "job.py",
        """
        def fit(params, seed, context):
            for epoch, score in [(5, 0.4), (10, 0.8), (15, 0.6)]:
                context.report({"epoch": epoch, "train": {"loss": 1 / epoch}})
                context.report({"epoch": epoch, "dev": {"accuracy": score}})
            context.report({"test": {"accuracy": [1, 0]}})
        """,
    )
    tables = inline(*ONE_RUN).tables
    assert tables.runs[["best_epoch", "dev_accuracy", "test_accuracy"]].values.tolist() == [[10, 0.8, 0.5]]
    assert tables.epochs[["epoch", "train_loss"]].values.tolist() == [[5, 0.2], [10, 0.1], [15, 1 / 15]]


def test_divergence_ends_a_run_through_its_framework_s_except():
    write(
        "job.py",
        """
        def fit(params, seed, context):
            for _ in range(9):
                try:
                    context.report({"train": {"loss": float("nan")}, "dev": {"accuracy": 1}})
                except Exception:
                    pass
        """,
    )
    tables = inline(*ONE_RUN).tables
    assert (tables.runs["status"][0], len(tables.epochs)) == ("diverged", 1)


def test_a_run_that_never_reads_its_checkpoint_counts_its_epochs_from_the_start(tmp_path):
    write(
        "job.py",
        f"""
        import os, pathlib, time
        def fit(params, seed, context):
            for epoch in range(1, 6):
                (context.checkpoint / "last").write_text(str(epoch))
                if epoch == 4 and not (died := pathlib.Path("{tmp_path}/died")).exists():
                    died.touch(), time.sleep(0.2), os._exit(1)
                yield {{"dev": {{"accuracy": epoch}}}}
        """,
    )
    assert inline(*ONE_RUN, "resources.checkpoint_seconds=0").tables.epochs["epoch"].tolist() == [
        1,
        2,
        3,
        4,
        5,
    ]
