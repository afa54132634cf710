import gzip

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from study.errors import StudyError
from study.qa.encoders.static import ENCODERS, conditioned
from study.qa.notes import encoder_notes
from study.qa.settings import TableSettings

CLEAN = "cat 1 2 3\ndog 0 -1 0.5\nmat 4 4 1\n"


def from_file(path, content, **values):
    path.write_bytes(content)
    return ENCODERS["file"]("file", path=str(path), **values)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", CLEAN.encode()),
        ("word2vec.vec", f"3 3\n{CLEAN}".replace("\n", " \n").encode()),
        ("windows.txt", f"\ufeff{CLEAN}\n".replace("\n", "\r\n").encode()),
        ("tabs.tsv", CLEAN.replace(" ", "\t").encode()),
        ("cased.txt", f"Cat 9 9 9\n{CLEAN}CAT 8 8 8\n".replace("dog", "Dog").encode()),
        ("glove.txt.gz", gzip.compress(CLEAN.encode())),
    ],
)
def test_vector_files_as_people_save_them(tmp_path, name, content):
    vectors = from_file(tmp_path / name, content, normalize=False).vectors(["dog", "cat", "unseen"])
    assert vectors[:2].tolist() == [[0, -1, 0.5], [1, 2, 3]]
    assert 0 < abs(vectors[2]).max() <= 0.3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cat 1 2\ndog 1\n", "line 2: expected a word and 2 numbers"),
        (b"cat 1 x\n", "line 1"),
        (b"cat 1 nan\n", "line 1"),
        (b"2 3\ncat \xff\xfe\x80", "UTF-8 text"),
        (b"", "none of the data's words"),
    ],
)
def test_a_bad_vector_file_is_named(tmp_path, content, message):
    with pytest.raises(StudyError, match=f"bad.txt.*{message}"):
        from_file(tmp_path / "bad.txt", content).vectors(["cat"])


def test_narrowing_keeps_the_principal_components(tmp_path):
    table = np.random.default_rng(0).normal(size=(50, 6)) * np.arange(1, 7) + 3
    text = "".join(f"w{i} {' '.join(map(str, row))}\n" for i, row in enumerate(table))
    vectors = from_file(tmp_path / "v.txt", text.encode(), dim=2).vectors([f"w{i}" for i in range(50)])
    left, values, _ = np.linalg.svd(table - table.mean(0))
    expected = left[:, :2] * values[:2]
    np.testing.assert_allclose(
        abs(vectors), abs(expected) / np.linalg.norm(expected, axis=1).mean(), atol=1e-4
    )


def test_a_random_vector_depends_on_its_word_alone():
    encoder = ENCODERS["random"]("random")
    cat, dog = encoder.vectors(["cat", "dog"])
    assert np.array_equal(encoder.vectors(["mat", "dog"])[1], dog)
    assert abs(cat @ dog) < 0.4


@pytest.mark.parametrize("name", ["minilm-table", "glove.6B.50d"])
def test_pretrained_vectors_know_related_words(real_data, name):
    encoder = ENCODERS[name](name)
    (tokens,) = encoder.tokenize(["King, queen carburetor"])
    king, _, queen, other = encoder.vectors(tokens)[:4]
    assert tokens[:3] == ["king", ",", "queen"]
    assert king @ queen > king @ other + 0.2


@pytest.mark.parametrize(("suffix", "notes"), [("txt", 0), ("trimmed.txt", 1)])
def test_a_cut_down_glove_file_is_named_in_the_notes(tmp_path, monkeypatch, suffix, notes):
    monkeypatch.setenv("STUDY_DATA", str(tmp_path))
    (tmp_path / f"glove.6B.50d.{suffix}").write_text(CLEAN)
    assert len(list(encoder_notes({"encoder.name": "glove.6B.50d"}))) == notes


def test_an_entry_may_hold_spaces(tmp_path):
    encoder = from_file(tmp_path / "v.txt", b"cat 1 2\n. . . 3 4\ndog 5 6\n", normalize=False)
    assert encoder.vectors(["dog"]).tolist() == [[5, 6]]


def test_a_narrowed_table_does_not_depend_on_the_thread_count():
    table = np.random.default_rng(0).normal(size=(5000, 384)).astype(np.float32)
    narrowed = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            narrowed.append(conditioned(table, table, TableSettings()))
    assert np.array_equal(*narrowed)
