description: What does each repair of mmn-plus add? A variant takes one out, opens the memory's gate, or adds a convolution.
extends: common/wikiqa.yaml
variants:
  MMN: {}
  rank-one similarity: {model.similarity: rank-one}
  scalar similarity: {model.similarity: scalar}
  position bias: {model.position_bias: true}
  random start: {model.start: normal}
  no residual: {model.residual: false}
  open gate: {model.gate: 1}
  no token weights: {model.token_weights: false}
  no exact match: {model.exact_match: false}
  no lead match: {model.lead_match: false}
  no answer prior: {model.answer_prior: false}
  no question type: {model.question_type: false}
  no length feature: {model.length_feature: false}
  pointwise loss: {train.loss: pointwise}
  no weight decay: {train.weight_decay: 0}
  no averaging: {train.average: 0}
  with a reader: {model.reader: 16}
