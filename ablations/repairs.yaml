# Each component says how to undo one change; with all of them undone, the model is mmn.
description: Which of the fifteen changes from mmn to mmn-plus matter? A fractional factorial design, on dev.
extends: common/wikiqa.yaml
split: dev
seeds: 3
design: factorial
components:
  listwise loss: {train.loss: pointwise, description: judging an answer against the other candidates}
  full similarity: {model.similarity: rank-one, description: comparing two words in every dimension}
  residual memory: {model.residual: false, description: a memory that nudges the similarities instead of multiplying them}
  free positions: {model.position_bias: true, description: no learned bias for each pair of positions}
  neutral start: {model.start: normal, description: biases and similarity weights that start at 0}
  token weights: {model.token_weights: false, description: question words that count by rarity and meaning}
  exact match: {model.exact_match: false, description: a bonus for identical words}
  lead match: {model.lead_match: false, description: extra weight on matches early in the answer}
  answer prior: {model.answer_prior: false, description: a score for the answer on its own}
  question type: {model.question_type: false, description: a link between the question's first words and the answer}
  length feature: {model.length_feature: false, description: the answer's length as a feature}
  Adam:
    train: {optimizer: rmsprop, lr: 0.01, schedule: step, batch_size: 50}
    description: Adam on batches of 100 in place of RMSprop on 50
  keeping features: {train.dropout: 0.5, description: keeping the features that dropout would remove}
  weight decay: {train.weight_decay: 0, description: a penalty on large weights}
  averaging: {train.average: 0, description: scoring a running average of the weights}
