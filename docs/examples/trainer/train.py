"""Tell whether a sequence holds the token 0. An ordinary script with the Hugging Face Trainer."""

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    set_seed,
)

parser = HfArgumentParser(TrainingArguments)
parser.add_argument("--layers", type=int, default=1)
training, own = parser.parse_args_into_dataclasses()

tokens = torch.randint(8, (3, 256, 5), generator=torch.Generator().manual_seed(0))
train, val, test = [[{"input_ids": row, "labels": int(0 in row)} for row in split] for split in tokens]

set_seed(training.seed)
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
model = BertForSequenceClassification(BertConfig(vocab_size=8, num_hidden_layers=own.layers, **sizes))


def accuracy(output):
    return {"accuracy": (output.predictions.argmax(1) == output.label_ids).mean()}


trainer = Trainer(model, training, train_dataset=train, eval_dataset=val, compute_metrics=accuracy)
trainer.train()
trainer.evaluate(test, metric_key_prefix="test")
trainer.save_state()
