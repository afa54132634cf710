# The four largest gains that repairs.yaml finds on dev. With all four undone, the model is mmn.
description: How much of the gap from mmn to mmn-plus do four changes close? A full factorial design.
extends: common/wikiqa.yaml
model: {name: mmn, similarity: full, residual: true}
train: {loss: listwise, dropout: 0}
seeds: 3
design: factorial
components:
  listwise loss: {train.loss: pointwise, description: judging an answer against the other candidates}
  residual memory: {model.residual: false, description: a memory that nudges the similarities instead of multiplying them}
  full similarity: {model.similarity: rank-one, description: comparing two words in every dimension}
  keeping features: {train.dropout: 0.5, description: keeping the features that dropout would remove}
