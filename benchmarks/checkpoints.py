"""Transformers with random weights, which need no download."""

from pathlib import Path

import torch

from study.qa import data


def demo_texts() -> list[str]:
    questions = data.load(data.data_settings({"name": "demo", "limit": 30})).splits["train"]
    return [text for question in questions for text in (question.text, *question.candidates)]


def tiny_checkpoint(folder: Path, kind: str) -> Path:
    """BERT or RoBERTa, with so small a vocabulary that many of the demo's words are in pieces."""
    import transformers

    if not folder.exists():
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
            hidden_size=16,
            num_hidden_layers=2,
            num_attention_heads=2,
            intermediate_size=32,
            initializer_range=0.3,
        )
        torch.manual_seed(0)
        getattr(transformers, kind)(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return folder
