import io
import re
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

import study
from study import cli
from study.analysis.exported import Columns, runs_in
from study.analysis.imported import Import, tables_of
from study.analysis.rejudge import against
from study.qa.data.tables import read_table
from tests.support import write

pytestmark = pytest.mark.usefixtures("project")
FULL, SMALL = [0.91, 0.93, 0.92], [0.81, 0.85, 0.82]
PLAIN = "arch,seed,acc\nfull,0,0.91\nfull,1,0.93\nfull,2,0.92\nsmall,0,0.81\nsmall,1,0.85\nsmall,2,0.82\n"
WANDB = """\
"Name","State","Notes","Runtime","arch","seed","acc"
"late-sun-8","running","-","3","small","3","0.2"
"calm-sea-7","finished","-","10","small","2","0.82"
"pale-fog-6","crashed","-","4","small","2","0.4"
"warm-sky-5","finished","-","11","small","1","0.85"
"dark-dew-4","finished","-","12","small","0","0.81"
"soft-oak-3","finished","-","30","full","2","0.92"
"cold-elm-2","finished","-","31","full","1","0.93"
"wild-fir-1","finished","-","32","full","0","0.91"
"""
MLFLOW = "status,params.arch,params.seed,metrics.acc\nFINISHED,,,\n" + "".join(
    f"FINISHED,{line}\n" for line in PLAIN.replace(",1,", ",1.0,").splitlines()[1:]
)
SPREADSHEET = "\ufeffMy results;;\r\n\r\n" + PLAIN.replace("arch,seed,acc", "Arch ,Seed,ACC").replace(
    ",", ";"
).replace(".", ",")
OPTIONS = ["--variant", "arch", "--seed", "seed", "--metric", "acc"]


def imported(path, seed="seed"):
    columns = Columns(["arch"], seed, None, ["acc"])
    table = read_table(Path(path), columns.count_in)
    return tables_of(runs_in(table.header, table.rows, columns), Import("runs", "runs.csv", {"acc": "max"}))


@pytest.mark.parametrize("text", [PLAIN, WANDB, MLFLOW, SPREADSHEET, None], ids=range(5))
def test_exports_give_the_same_verdict(text):
    if text is None:
        pd.read_csv(io.StringIO(MLFLOW)).to_parquet("runs.parquet")
    small = imported(write("runs.csv", text) if text else "runs.parquet").gains.iloc[1]
    assert (small.variant, small.verdict, small.pairs) == ("small", "worse", 3)
    assert small.p == pytest.approx(stats.ttest_rel(SMALL, FULL).pvalue)


def test_other_seeds_or_none_get_an_unpaired_test():
    welch = stats.ttest_ind(SMALL, FULL, equal_var=False).pvalue
    tables = imported(write("runs.csv", PLAIN.replace("small,", "small,7")))
    for each in (tables, against(tables, "small"), imported(write("runs.csv", PLAIN), seed=None)):
        assert (each.gains.p[1], each.gains.caveat[1]) == (pytest.approx(welch), "unpaired seeds")


def test_unpaired_survivors_do_not_win():
    text = PLAIN.replace("small,", "small,7").replace("0.8", "1.8") + "small,8,nan\nsmall,9,NaN\n"
    small = imported(write("runs.csv", text)).gains.iloc[1]
    assert (small.verdict, small.diverged) == ("no evidence", 2)


def test_the_command_writes_tables_and_a_report_and_spares_a_trained_study(capsys):
    write("wandb_export_2026-01-02T10:11:12.csv", WANDB)
    words = ["import", "wandb_export_2026-01-02T10:11:12.csv", *OPTIONS, "--cost", "Runtime"]
    assert cli.main(words) == 0
    assert re.search(r"small +0.827.* 11.0 +Runtime", capsys.readouterr().out)
    runs = study.load("results/wandb_export_2026-01-02T10_11_12").runs
    assert runs.status.value_counts().to_dict() == {"done": 6, "failed": 1}
    assert "its state is running" in Path("reports/wandb_export_2026-01-02T10_11_12/index.html").read_text()
    write("results/mine/outline.json", "{}")
    assert cli.main([*words, "--name", "mine"]) == 2
    assert "is in use" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("acc", "acx"), "runs.csv: has no column acc; did you mean acx"),
        (PLAIN + "small,2,0.5\n", "line 7 and line 8 are both small on seed 2"),
        (PLAIN + "Small,3,0.8\n", "line 7 has 'small' and line 8 has 'Small'"),
        (PLAIN + "mean,,0.87\n", "line 8: has a score but no seed"),
        (PLAIN + "small,3,0.8 ± 0.1\n", "line 8: acc: '0.8 ± 0.1' is not one plain number"),
        (PLAIN + 'small,3,"1,234"\n', "could have a decimal comma or a thousands separator"),
        (PLAIN + "small,3,81%\n", "is in other units"),
        ("arch,seed,acc\nfull,0,\n", "no finished run has a number for acc"),
        ("arch,seed,params.acc,metrics.acc\nfull,0,1,1\n", "could be the column params.acc or metrics.acc"),
    ],
    ids=range(9),
)
def test_a_doubtful_file_is_refused(text, message, capsys):
    assert cli.main(["import", str(write("runs.csv", text)), *OPTIONS]) == 2
    assert message in capsys.readouterr().err
    assert not Path("results").exists()
