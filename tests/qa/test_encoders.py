import gzip

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from study.errors import StudyError
from study.qa.encoders.prepare import tokens_folder
from study.qa.encoders.static import ENCODERS, MINILM, conditioned
from study.qa.notes import encoder_notes
from study.qa.settings import TableSettings
from tests.qa.runs import resolved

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


def test_a_whole_word_is_the_mean_of_minilms_states(real_data):
    import torch
    from transformers import AutoModel, AutoTokenizer

    words = ["king", "uncopyrightable", ",", "1984", "x" * 5000]
    batch = AutoTokenizer.from_pretrained(MINILM)(words, padding=True, return_tensors="pt")
    with torch.no_grad():
        states = AutoModel.from_pretrained(MINILM)(**batch).last_hidden_state
    mask = batch["attention_mask"][..., None]
    encoder = ENCODERS["minilm-words"]("minilm-words", dim=384, normalize=False)
    np.testing.assert_allclose(encoder.vectors(words), (states * mask).sum(1) / mask.sum(1), atol=1e-4)
    assert encoder.tokenize(["Uncopyrightable!"]) == [["uncopyrightable", "!"]]


def test_encoders_of_one_checkpoint_do_not_share_their_tokens(real_data):
    table, words = (resolved({"data": "demo", "encoder": name}) for name in ("minilm-table", "minilm-words"))
    assert tokens_folder(table) != tokens_folder(words)


def spacy_model(folder, vectors):
    import spacy

    pipeline = spacy.blank("xx")
    for word, vector in vectors.items():
        pipeline.vocab.set_vector(word, np.array(vector, np.float32))
    folder.parent.mkdir(exist_ok=True)
    pipeline.to_disk(folder)
    return ENCODERS["file"]("file", path=str(folder), normalize=False)


def test_a_spacy_model_gives_its_vectors_as_a_folder_and_as_a_package(tmp_path, monkeypatch):
    package = tmp_path / "en_core_web_md"
    folder = spacy_model(package / "1.0", {"Cat": [9, 9], "cat": [1, 2], "Paris": [3, 4], "NATO": [5, 6]})
    (package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    for encoder in (folder, ENCODERS["en_core_web_md"]("en_core_web_md", normalize=False)):
        vectors = encoder.vectors(["cat", "paris", "nato", "unseen"])
        assert vectors[:3].tolist() == [[1, 2], [3, 4], [5, 6]]
        assert 0 < abs(vectors[3]).max() <= 0.3


def test_a_spacy_model_that_cannot_serve_says_why(tmp_path):
    with pytest.raises(StudyError, match="has no word vectors"):
        spacy_model(tmp_path / "small", {}).vectors(["cat"])
    cut = spacy_model(tmp_path / "cut", {"cat": [1, 2]})
    (tmp_path / "cut/vocab/vectors").write_bytes(b"")
    with pytest.raises(StudyError, match="cannot read its vectors"):
        cut.vectors(["cat"])
    with pytest.raises(StudyError, match="spacy download en_core_web_md"):
        ENCODERS["en_core_web_md"]("en_core_web_md").revision()
