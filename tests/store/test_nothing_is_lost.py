"""Cleaning, forcing, name clashes, damaged files, secrets, and what format 1 stored."""

import io
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import study
from study.cli import main
from study.support.masking import HIDDEN, masked, masked_text
from tests.support import JOB, SPEC, inline, stored, trained, write

pytestmark = pytest.mark.usefixtures("project")
SEARCH = "search={sampler: grid, space: {params.lr: [0.1, 0.2]}}"
WITH_ARTIFACTS = JOB.replace("(params, seed):", "(params, seed, context):").replace(
    "    noise =", "    (context.artifacts / 'w').write_text(str(time.time()) * 99)\n    noise ="
)


def clean(*words):
    assert main(["clean", "--yes", *words]) == 0
    return set(stored())


def test_clean_keeps_what_a_spec_asks_for_after_quick_overrides():
    trained(SEARCH, "seeds=4")
    trained()
    trained("seeds=1")
    trained("seeds=1", "params.sleep=1e-6")
    before = set(stored())
    assert clean() == before
    assert trained(SEARCH, "seeds=4") == trained() == 0


def test_clean_lists_asks_and_frees_only_what_was_replaced(capsys, monkeypatch):
    old = set(inline(SEARCH).tables.runs["run_id"])
    write("job.py", JOB + "VERSION = 2")
    trained(SEARCH)
    assert len(stored()) == 16
    for answer, code in (("", 2), ("n\n", 0)):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        assert main(["clean"]) == code
    assert main(["clean", "--dry-run"]) == 0
    assert "results that newer ones replaced, after a change or --force: 8" in capsys.readouterr().out
    assert len(stored()) == 16
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    main(["clean"])
    assert (len(stored()), old & set(stored()), trained(SEARCH)) == (8, set(), 0)


@pytest.mark.parametrize("place", ["results/renamed", "results/archive/2026/first", "../paper/first"])
def test_clean_keeps_what_a_moved_folder_refers_to(place):
    write("job.py", WITH_ARTIFACTS)
    run_ids = inline().tables.runs["run_id"]
    Path(place).parent.mkdir(parents=True, exist_ok=True)
    shutil.move("results/study", place)
    assert clean() == set(run_ids)
    write("job.py", WITH_ARTIFACTS + "VERSION = 2")
    trained()
    assert clean() >= set(run_ids)
    assert (study.artifacts(place, run_ids[0]) / "w").exists()


def test_clean_frees_a_deleted_study_only_when_told_to_forget_it(capsys):
    trained()
    trained("name=gone", "params.sleep=1e-6", SEARCH)
    shutil.rmtree("results/gone")
    assert len(clean()) == 12
    assert "--forget gone" in capsys.readouterr().out
    assert len(clean("--forget", "gone")) == 4
    assert not list(Path("results/.store").glob("journals/*"))


def test_clean_keeps_an_unfinished_study_and_removes_only_abandoned_drafts():
    trained(SEARCH, most_jobs=3)
    old, young = (write(f"results/.store/results/x/.{name}.draft", "x") for name in ("old", "young"))
    for file in [old, *Path("results/.store").rglob("*.json")]:
        os.utime(file, (1, 1))
    assert len(clean()) == 3
    assert (old.exists(), young.exists(), trained(SEARCH)) == (False, True, 5)


def test_force_harms_no_other_study_and_replaces_only_with_a_new_result():
    write("job.py", WITH_ARTIFACTS)
    write("other.yaml", SPEC)
    first, before = inline(SEARCH).tables.runs["run_id"].tolist(), stored()
    trained(SEARCH, spec="other.yaml")
    assert trained(SEARCH, spec="other.yaml", force=True, most_jobs=0) == 0
    assert trained(SEARCH, spec="other.yaml", force=True) == 8
    clean()
    assert before.items() <= stored().items()
    again = inline(SEARCH)
    assert (again.progress.done, again.tables.runs["run_id"].tolist()) == (0, first)


@pytest.mark.parametrize("jobs", [0, 1, 5])
def test_an_interrupted_force_resumes_as_forced(jobs):
    trained(SEARCH, "seeds=3")
    old = set(stored())
    assert trained(SEARCH, force=True, most_jobs=jobs) + trained(SEARCH) == 8
    assert old.isdisjoint(inline(SEARCH, "seeds=3").tables.runs["run_id"])


def test_two_specs_with_one_file_name_keep_their_own_tables():
    for folder, width in (("a", 64), ("b", 32)):
        write(f"{folder}/s.yaml", SPEC.replace("job.py", "../job.py").replace("64", str(width)))
    names = [inline(spec=f"{folder}/s.yaml").name for folder in "abab"]
    assert names == ["s", "s-b", "s", "s-b"]
    assert [study.load(f"results/{name}").runs["params.width"][0] for name in names[:2]] == [64, 32]
    write("a/s.yaml", Path("a/s.yaml").read_text() + "description: edited")
    assert inline(spec="a/s.yaml").name == "s"
    shutil.move("a", "moved")
    assert inline(spec="moved/s.yaml").name == "s"


def test_two_specs_with_one_file_name_and_other_storages_keep_their_own_reports():
    for folder in "ab":
        write(
            f"{folder}/s.yaml",
            SPEC.replace("job.py", "../job.py") + f"storage: {folder}/results\ndescription: of {folder * 3}",
        )
        trained(spec=f"{folder}/s.yaml")
        assert main(["run", f"{folder}/s.yaml"]) == 0
    assert "of aaa" in Path("reports/s/index.html").read_text()
    assert "of bbb" in Path("reports/s-b/index.html").read_text()


def truncate(pattern):
    file = sorted(Path("results").glob(pattern))[0]
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    return file


@pytest.mark.parametrize(
    ("pattern", "retrained"),
    [
        (".store/claims/*.json", 0),
        (".store/results/*/*.zip", 1),
        (".store/results/*/*.npz", 1),
        (".store/results/*/*.json", 1),
    ],
)
def test_a_truncated_file_of_the_store_is_named_and_rebuilt_or_retrained(pattern, retrained, caplog):
    write("job.py", WITH_ARTIFACTS)
    trained()
    truncate(pattern)
    assert [trained(), trained()] == [retrained, 0]
    assert "damaged" in caplog.text
    assert len(clean()) == 4


def test_a_truncated_table_is_rebuilt_from_the_store(caplog):
    tables = inline().tables
    truncate("study/gains.parquet")
    pd.testing.assert_frame_equal(study.load("results/study").gains, tables.gains)
    assert "gains.parquet is damaged" in caplog.text
    truncate("study/outline.json"), truncate("study/runs.parquet")
    with pytest.raises(study.StudyError, match=r"runs\.parquet is damaged; run the study again"):
        study.load("results/study")
    assert (trained(), len(study.load("results/study").runs)) == (0, 4)


def test_a_damaged_claim_stops_clean_and_damaged_artifacts_retrain(capsys):
    write("job.py", WITH_ARTIFACTS)
    trained()
    archive = sorted(Path("results/.store/results").glob("*/*.zip"))[0]
    archive.write_bytes(bytes(archive.stat().st_size))
    with pytest.raises(study.StudyError, match="damaged; run the study again"):
        study.artifacts("results/study", f"{archive.parent.name}-{next(archive.parent.glob('*.json')).stem}")
    assert trained() == 1
    truncate(".store/claims/*.json")
    assert (main(["clean", "--yes"]), len(stored())) == (2, 4)


def test_a_newer_format_is_refused():
    trained()
    record = next(Path("results/.store/results").glob("*/*.json"))
    record.write_text(json.dumps(json.loads(record.read_text()) | {"format": 3}))
    with pytest.raises(study.StudyError, match="newer release"):
        trained()


def test_a_log_is_on_the_disk_once():
    trained()
    assert {log.stat().st_nlink for log in Path("results/study/logs").iterdir()} == {2}


def test_secrets_stay_out_of_everything_that_is_written():
    write(
        "job.py", JOB.replace("    noise =", "    assert seed, 'no answer from ' + params['db']\n    noise =")
    )
    secrets = "wandb_api_key: SECRET-in-spec, db: 'postgres://ana:SECRET-in-url@host/db', hf: {token: SECRET-default}"
    write("study.yaml", SPEC.replace("sleep: 0", f"sleep: 0, {secrets}, pad_token: '<|endoftext|>'"))
    words = ["params.hf.token=SECRET-typed", "variants.other={params.wandb_api_key: SECRET-variant}", SEARCH]
    tables = inline(*words).tables
    from study.report import write_report

    write_report([tables], Path("reports"))
    assert tables.runs["params.pad_token"][0] == "<|endoftext|>"
    assert f"postgres://ana:{HIDDEN}@host/db" in tables.runs["error"][0]
    for file in (
        path for folder in ("results", "reports") for path in Path(folder).rglob("*") if path.is_file()
    ):
        content = pd.read_parquet(file).to_csv().encode() if file.suffix == ".parquet" else file.read_bytes()
        assert b"SECRET-" not in content, file
    with pytest.raises(study.StudyError, match="command line"):
        inline(spec="results/study/spec.yaml")


@pytest.mark.parametrize(
    "name", ["api_key", "apiKey", "HF_TOKEN", "db.password", "client-secret", "openai_key"]
)
@given(value=st.from_regex(r"[A-Za-z0-9][A-Za-z0-9_/+-]{9,40}", fullmatch=True))
def test_a_secret_is_masked_by_its_name_in_settings_and_in_text(name, value):
    assert masked({"params": {name: value}}) == {"params": {name: HIDDEN}}
    for text in (
        f"python t.py --{name} {value} --lr 1",
        f"--{name}={value}",
        str({name: value}),
        f"https://host/x?{name}={value}&a=1",
    ):
        assert masked_text(text) == text.replace(value, HIDDEN)


def test_a_token_in_place_of_a_url_s_user_is_masked_and_a_user_s_name_is_not():
    assert masked_text("https://ghp_0123456789abcdef@host/x") == f"https://{HIDDEN}@host/x"
    assert masked_text("ssh://git@host/x") == "ssh://git@host/x"


def test_ordinary_settings_are_not_taken_for_secrets():
    settings = {
        "max_tokens": 4096,
        "eos_token": "<|endoftext|>",
        "sort_key": "sequence_length",
        "key_dim": 64,
    }
    settings |= {"tokenizer": "bert-base-uncased", "use_auth_token": True, "url": "https://host:8080/a@b"}
    assert masked(settings) == settings


@pytest.fixture
def format_1(project):
    """Written by `study run own.yaml` and `study run zoo.yaml` at commit 53753c1."""
    shutil.copytree(Path(__file__).with_name("format-1"), project, dirs_exist_ok=True)
    return project


def test_what_format_1_stored_opens_whole(format_1, capsys):
    tables = study.load("results/own")
    assert (len(tables.runs), len(tables.trials), len(tables.examples), len(tables.epochs)) == (4, 4, 12, 8)
    assert tables.runs["dev_accuracy"].tolist() == pytest.approx([0.44, 0.44, 0.14, 0.14])
    assert (study.artifacts("results/own", tables.runs["run_id"][3]) / "weights.txt").read_text() == "1 1"
    assert main(["report", "results/own", "results/zoo"]) == 0
    assert "narrow" in Path("reports/own+zoo/index.html").read_text()
    capsys.readouterr()
    assert main(["predict", "results/zoo", "questions.csv"]) == 0
    scores = pd.read_csv(io.StringIO(capsys.readouterr().out))["score"]
    assert scores.tolist() == pytest.approx([-0.0151518, -0.0254242], abs=1e-5)  # as that commit predicted


def test_format_1_survives_a_new_run_and_a_clean_until_its_removal_is_asked_for(format_1):
    old = study.load("results/own").runs
    files = {path for path in Path("results/.store").rglob("*") if path.is_file()}
    assert trained(spec="own.yaml") == 8
    clean()
    pd.testing.assert_frame_equal(study.load("results/own-format-1").runs, old)
    assert all(map(Path.exists, files))
    assert len(clean("--format-1")) == 8
    assert not any(map(Path.exists, files))
