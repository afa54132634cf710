"""Transformers with random weights, which need no download."""

from pathlib import Path

import torch

from study.qa import data

TINY = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 32,
    "initializer_range": 0.3,
}


def demo_texts() -> list[str]:
    questions = data.load(data.data_settings({"name": "demo", "limit": 30})).splits["train"]
    return [text for question in questions for text in (question.text, *question.candidates)]


def tiny_checkpoint(folder: Path, kind: str) -> Path:
    """BERT, RoBERTa or DeBERTa, with so small a vocabulary that many of the demo's words are in pieces."""
    import transformers

    transformers.logging.disable_progress_bar()
    if not folder.exists() and kind.startswith("Deberta"):
        _tiny_deberta(folder, kind)
    elif not folder.exists():
        family = "Roberta" if kind.startswith("Roberta") else "Bert"
        blank = getattr(transformers, f"{family}Tokenizer")(model_max_length=500)
        tokenizer = blank.train_new_from_iterator(
            demo_texts(), 400 if family == "Roberta" else 200, show_progress=False
        )
        config = getattr(transformers, f"{family}Config")(
            vocab_size=len(tokenizer),
            pad_token_id=tokenizer.pad_token_id,
            type_vocab_size=1 if family == "Roberta" else 2,
            num_labels=1 if kind == "BertForSequenceClassification" else 2,
            **TINY,
        )
        torch.manual_seed(0)
        getattr(transformers, kind)(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return folder


def _tiny_deberta(folder: Path, kind: str) -> None:
    """Laid out as DeBERTa-v3 is published: spm.model is all of its tokenizer, and its weights are pickled."""
    import sentencepiece
    import transformers

    folder.mkdir()
    special = {"pad": "[PAD]", "bos": "[CLS]", "eos": "[SEP]", "unk": "[UNK]"}
    with (folder / "spm.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(demo_texts()),
            model_writer=file,
            vocab_size=120,
            num_threads=1,
            minloglevel=2,
            **{f"{role}_id": number for number, role in enumerate(special)},
            **{f"{role}_piece": piece for role, piece in special.items()},
        )
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": false, "vocab_type": "spm"}')
    config = transformers.DebertaV2Config(
        architectures=[kind],
        vocab_size=128,
        type_vocab_size=0,
        relative_attention=True,
        position_biased_input=False,
        position_buckets=256,
        pos_att_type="p2c|c2p",
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        pooler_hidden_size=16,
        **TINY,
    )
    config.save_pretrained(folder)
    torch.manual_seed(0)
    torch.save(getattr(transformers, kind)(config).state_dict(), folder / "pytorch_model.bin")
