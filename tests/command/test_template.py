import argparse
import json
import re
from pathlib import Path

import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st

from study import StudyError
from study.trainables.command.values import as_flags, as_overrides
from tests.command.runs import command_of, fit
from tests.support import write

TEXT = st.text("ab '\"\\,=:[]{}()$-.1e_é*") | st.sampled_from(["true", "Null", "1e3", "1_000", "inf", "-"])
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


def arguments(command, **params):
    write("show.py", 'import json, sys\nprint(json.dumps(sys.argv[1:]))\nprint(\'{"dev": {"loss": 1}}\')')
    return json.loads(fit(f"python show.py {command}", params=params).log.splitlines()[1])


@pytest.mark.parametrize(
    ("command", "params", "expected"),
    [
        (
            "{flags} --seed {seed}",
            {
                "lr": 1e-3,
                "augment": True,
                "plain": False,
                "none": None,
                "sizes": [1, 2],
                "opt": {"name": "a"},
            },
            ["--lr", "0.001", "--augment", "--sizes", "1", "2", "--opt.name", "a", "--seed", "7"],
        ),
        ("{overrides}", {"lr": 1e-3, "a": {"b": False}, "c": None}, ["lr=0.001", "a.b=false", "c=null"]),
        (
            "--x={x} {x}",
            {"x": "a b; touch {seed} $(c)"},
            ["--x=a b; touch {seed} $(c)", "a b; touch {seed} $(c)"],
        ),
        ("{overrides:keys}", {"keys": {"model.depth": 2, "+new": 1}}, ["model.depth=2", "+new=1"]),
        ("{data} {flags:train}", {"data": "d", "train": {"lr": 1}}, ["d", "--lr", "1"]),
        ("{{lr}} '{\"a\": {\"b\": {lr}}}' \\\n '$HOME'", {"lr": 2}, ["{lr}", '{"a": {"b": 2}}', "$HOME"]),
    ],
)
def test_parameters_arrive_as_arguments(command, params, expected):
    assert arguments(command, **params) == expected


def test_json_and_dir_are_paths():
    script = """
        import json, pathlib, sys
        params = json.load(open(sys.argv[1]))
        pathlib.Path(sys.argv[2], "scores.json").write_text(json.dumps({"dev": {"loss": params["a"]["b"]}}))
    """
    write("train.py", script)
    done = fit("python train.py {json} {dir}", params={"a.b": 3}, read_from="{dir}/scores.json")
    assert done.results == [{"epoch": 1, "dev": {"loss": 3}}]


@given(
    st.recursive(TEXT.filter(lambda text: "${" not in text) | NUMBERS | st.none() | st.booleans(), st.lists)
)
def test_hydra_reads_back_any_value(value):
    [override] = OverridesParser.create().parse_overrides(list(as_overrides({"key": value})))
    assert repr(override.value()) == repr(value)


@given(TEXT.filter(lambda text: text != "--"), NUMBERS, st.lists(NUMBERS))
def test_argparse_reads_back_any_value(text, number, numbers):
    parser = argparse.ArgumentParser()
    parser.add_argument("--text")
    parser.add_argument("--number", type=float)
    parser.add_argument("--numbers", type=float, nargs="*")
    params = {"text": text, "number": number, "numbers": numbers}
    assert vars(parser.parse_args(list(as_flags(params)))) == params


@pytest.mark.parametrize(
    ("command", "keys", "message"),
    [
        ("run {rl}", {"params": {"lr": 1}}, "{rl} names no parameter"),
        ("run {lr}", {"params": {"lr": 1, "width": 2}}, "params.width: the command never passes it on"),
        ("run {flags:a}", {"params": {"a": {"b": 1}, "ab": 2}}, "params.ab: the command never passes it on"),
        ("run {flags:a}", {"params": {"a": 1}}, "needs parameters below params.a"),
        ("run {flags} {seed}", {"params": {"seed": 1}}, "params.seed: clashes"),
        ("run --all={flags}", {}, "must stand alone"),
        ("run > log.txt", {}, "> needs a shell"),
        ("cd src && run", {}, "&& needs a shell"),
        ("run --data $DATA/train", {}, "$DATA needs a shell"),
        ("run --data ${DATA}", {}, "${DATA} needs a shell"),
        ("run 'a", {}, "no closing quotation"),
        (["run", {"flags": None}], {}, 'quote words such as "{flags}"'),
        ("run", {"trainable": "job.py:fit"}, "either trainable or command"),
        ("run", {"read": {"dev.loss": "loss"}}, "needs one group"),
        ("run", {"read": {"dev.loss": "loss ("}}, "is not a regular expression"),
        ("run", {"read": {"val.loss": "(.)"}}, "read.val.loss: must be epoch"),
        ("run", {"read": {"dev.accuracy": "(.)"}}, "needs dev.loss"),
        ("run", {"read_from": "/var/scores.csv"}, "would be shared by all runs"),
        ("run", {"read_from": "{name}.csv"}, "read_from: {name} names no parameter"),
        ("run", {"resources": {"workers": 2}}, "use torchrun"),
    ],
)
def test_a_mistake_is_named(command, keys, message):
    with pytest.raises(StudyError, match=re.escape(message)):
        command_of(command, **keys)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python -u job.py -m small", ["job.py"]),
        ("python -m tools.train -m small", ["tools.train"]),
        ("torchrun --nproc-per-node 2 job.py", ["job.py"]),
        ("python -m torch.distributed.run -m tools.train", ["tools.train"]),
        ("accelerate launch --module tools.train", ["tools.train"]),
        ("conda run -n old python -m tools.train", ["tools.train"]),
        ("uv run job.py --out missing.py", ["job.py"]),
        ("perl train.pl -m small", []),
    ],
)
def test_the_code_behind_a_command_is_found(command, expected):
    found = command_of(command)[0].entry_points(Path.cwd())
    assert found == [str(Path(name).resolve()) if name.endswith(".py") else name for name in expected]


def test_words_hold_what_might_be_a_file():
    trainable, settings, _ = command_of(
        "run --a=a.csv b={b} {json}", params={"b": "b.csv", "c": [{"d": "c/"}]}
    )
    assert {"a.csv", "b.csv", "c/"} <= set(trainable.words(settings))


@pytest.mark.parametrize(
    ("option", "command", "is_refused"),
    [
        ("action='store_true'", "{flags}", False),
        ("action=argparse.BooleanOptionalAction, default=True", "{flags}", True),
        ("type=bool", "--use-bias {use-bias}", True),
    ],
)
def test_a_false_parameter_never_arrives_as_true(option, command, is_refused):
    script = f"""
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--use-bias", {option})
        print({{"val_loss": int(parser.parse_args().use_bias)}})
    """
    write("train.py", script)
    done = fit(f"python train.py {command}", params={"use-bias": False})
    assert ("use-bias is false, but" in done.error) == is_refused
    assert done.results == ([] if is_refused else [{"epoch": 1, "dev": {"loss": 0}}])
