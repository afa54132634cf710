import io
import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tqdm import tqdm

from study import StudyError
from study.trainables.command.screen import Screen
from tests.command.runs import curve, results_in

DEV = {"dev.loss": r"val loss (\S+)"}
BOTH = DEV | {"test.loss": r"test loss (\S+)"}
NUMBERED = BOTH | {"epoch": r"epoch (\d+)"}
LOSSES = st.lists(st.integers(1, 6), min_size=3, max_size=7)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[
            (text, 0.5)
            for text in ["0.5,", "0.5.", "tensor(0.5,", "np.float64(.5)", "'0.5'", "[5E-1]", "0.5|x=1"]
        ],
        ("91.2%", 91.2),
        ("−3", -3),
        ("\x1b[1;32m0.25\x1b[0m", 0.25),
        ("-Infinity", -math.inf),
        ("tensor(nan)", math.nan),
    ],
)
def test_a_number_is_read_as_it_is_printed(text, number):
    assert repr(curve(results_in(f"val loss improved\nval loss {text}", DEV))) == repr([float(number)])


@pytest.mark.parametrize("text", ["0,5", "1,234.5", "45/50", "1.5k", "1.2.3"])
def test_an_unclear_number_is_refused_unless_it_is_a_side_value(text):
    with pytest.raises(StudyError, match="not plainly one number"):
        results_in(f"val loss {text}", DEV)
    assert results_in(f"val loss 1 size {text}", DEV | {"dev.size": r"size (\S+)"})[0]["dev"] == {"loss": 1}


@given(st.lists(st.integers(0, 60)))
def test_lines_do_not_depend_on_how_the_output_is_cut(cuts):
    output = "50%\r100%\rvál 1\r\n\x1b[31mred\x1b[0m\n".encode() + b"\xff bad\n"
    screen, ends = Screen(), sorted(cuts)
    pieces = [output[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]
    assert [line for piece in pieces for line in screen.feed(piece)] == ["vál 1", "red", "\ufffd bad"]


def test_a_running_mean_in_a_progress_bar_is_no_epoch():
    output = io.StringIO()
    for last in (3, 2):
        with tqdm(range(2), file=output, mininterval=0) as bar:
            for loss in (0.1, last):
                bar.set_postfix_str(f"val loss {loss}")
    assert curve(results_in(output.getvalue(), DEV)) == [3, 2]


def test_a_bar_that_goes_on_showing_a_score_counts_it_once():
    output = io.StringIO()
    with tqdm(range(3), file=output, mininterval=0) as outer:
        for loss in (3, 1, 2):
            for _ in tqdm(range(2), file=output, mininterval=0, leave=False, postfix="val loss 0"):
                pass
            outer.set_postfix_str(f"val loss {loss}")
    assert curve(results_in(output.getvalue(), DEV)) == [3, 1, 2]


def test_lightning_s_sanity_check_is_no_epoch():
    bar = "\r{}: 100%|##| 2/2 [00:00<00:00, 50.1it/s]"
    output = (
        bar.format("Sanity Checking DataLoader 0") + "val loss 0\n" + bar.format("Epoch 0") + "val loss 5\n"
    )
    assert curve(results_in(output, DEV)) == [5]


def printed(losses, order, when, end):
    """A script's output, in which epoch i has the test loss 100 + i."""
    lines = []
    for epoch, loss in enumerate(losses):
        parts = {"d": f"val loss {loss}"}
        if when == "always" or (when == "improved" and loss < min(losses[:epoch], default=99)):
            parts["t"] = f"test loss {100 + epoch}"
        lines.append("".join(parts.get(letter, "" if letter == "t" else letter) for letter in order))
    best = losses.index(min(losses))
    return "\n".join([*lines, end.format(dev=min(losses), test=100 + best)]), 100 + best


@pytest.mark.parametrize("order", ["d\nt", "t\nd", "d t", "t d"])
@pytest.mark.parametrize(
    ("when", "end"),
    [
        ("always", ""),
        ("always", "final test loss {test}"),
        ("always", "best val loss {dev}"),
        ("always", "best val loss {dev}\nits test loss {test}"),
        ("improved", ""),
        ("never", "test loss {test}"),
        ("never", "best val loss {dev} test loss {test}"),
    ],
)
@given(LOSSES)
def test_the_test_score_is_that_of_the_best_epoch(order, when, end, losses):
    output, expected = printed(losses, order, when, end)
    assert results_in(output, BOTH)[-1] == {"test": {"loss": expected}}


def spelt_out(short):
    words = {"d": "val loss ", "t": "test loss ", "e": "epoch "}
    return "\n".join(
        " ".join(words[part[0]] + part[1:] for part in line.split("+")) for line in short.split()
    )


@pytest.mark.parametrize(
    "short",
    [
        "t9 d2 t8 d1 t7",  # before training and after each epoch, or before each and at the end?
        "d3 d2 t8 d1 d4 t7 d5",
        "d1 t7 d2 t8 d3",
        "d2 d1 t7 t8",
        "d1 d2+t7",
        "e1+d1 e2+d2 e2+t7 e3+d3",
    ],
)
def test_an_order_with_two_readings_fails_the_run(short):
    with pytest.raises(StudyError, match=r"cannot tell which test\.loss belongs to the best epoch"):
        results_in(spelt_out(short), NUMBERED)


@pytest.mark.parametrize(
    "short",
    [
        "t9 e1 d2 t6 e2 d1 t7 e3 d3 t8",
        "d9 e1 t6 d2 e2 t7 d1 e3 t8 d3",
        "dnan t6 d2 t7 d3 t8",
        "e0+t9 e1+d2 e1+t6 e2+d1 e2+t7",
        "e1+d2 e1+d2 e1+t6 e1+t6 e2+d1 e2+d1 e2+t7 e2+t7",
    ],
)
def test_the_order_is_settled_in_spite_of_extra_scores(short):
    assert results_in(spelt_out(short), NUMBERED)[-1] == {"test": {"loss": 7}}


def test_side_scores_keep_their_side_of_the_main_one():
    read = DEV | {
        "train.loss": r"train loss (\S+)",
        "dev.f1": r"f1 (\S+)",
        "info.parameters": r"(\d+) weights",
    }
    output = "12 weights\n" + "".join(f"train loss 9\ntrain loss {n}\nval loss {n}\nf1 {n}\n" for n in (1, 2))
    assert results_in(output, read)[:2] == [
        {"epoch": n, "train": {"loss": n}, "dev": {"loss": n, "f1": n}, "info": {"parameters": 12}}
        for n in (1, 2)
    ]


@pytest.mark.parametrize("first", [0, 1])
def test_epochs_without_a_dev_score_keep_their_numbers(first):
    output = "".join(
        f"epoch {n + first} train loss {n}\n" + (f"val loss {n}\n" if n % 2 else "") for n in range(5)
    )
    found = results_in(output, DEV | {"epoch": r"epoch (\d+)", "train.loss": r"train loss (\S+)"})
    assert [(result["epoch"], result["train"]["loss"], "dev" in result) for result in found] == [
        (n + 1, n, bool(n % 2)) for n in range(5)
    ]


def test_json_lines_are_read_like_a_function_s_results():
    lines = [
        {"loss": "l1", "test_size": 0.2, "eval_steps": 5},
        {"train": {"loss": 4}},
        {"train": {"loss": 3}, "dev": {"loss": [1, 3], "note": "fine"}, "test": {"f1": [1, 0]}},
        {"train": {"loss": 2}, "dev": {"loss": 5}, "test": {"f1": [0, 0]}},
    ]
    assert results_in("{not json}\n" + "\n".join(f"INFO {json.dumps(line)}" for line in lines)) == [
        {"epoch": 1, "train": {"loss": 4}},
        {"epoch": 2, "train": {"loss": 3}, "dev": {"loss": [1, 3]}},
        {"epoch": 3, "train": {"loss": 2}, "dev": {"loss": 5}},
        {"test": {"f1": [1, 0]}},
    ]


@pytest.mark.parametrize("read", [{}, {"dev.loss": r"'eval_loss': (\S+)"}])
def test_what_a_trainer_evaluates_after_training_is_no_epoch(read):
    output = """
        {'eval_loss': '0.5', 'eval_runtime': '0.1', 'epoch': '1'}
        {'loss': nan, 'eval_loss': 0.4, 'epoch': 2.0}
        {'train_runtime': 3.0, 'train_loss': 0.7, 'epoch': 2.0}
        {'eval_loss': 0.1, 'epoch': 2.0}
    """
    assert [result["dev"] for result in results_in(output, read)] == [{"loss": 0.5}, {"loss": 0.4}]
