description: What does each repair of mmn-plus add? A variant takes one out, opens the memory's gate, or adds a convolution.
extends: common/wikiqa.yaml
variants:
  MMN: {description: the whole model}
  rank-one similarity: {model.similarity: rank-one, description: the paper's word similarity with one number for each word}
  scalar similarity: {model.similarity: scalar, description: word similarity is a scaled dot product}
  position bias: {model.position_bias: true, description: a learned similarity bias for each pair of positions}
  random start: {model.start: normal, description: biases and similarity weights start at random instead of 0}
  no residual: {model.residual: false, description: memory multiplies the similarities instead of nudging them}
  open gate: {model.gate: 1, description: memory's say is ten times larger}
  no token weights: {model.token_weights: false, description: question words count by position instead of rarity and meaning}
  no exact match: {model.exact_match: false, description: no bonus for identical words}
  no lead match: {model.lead_match: false, description: no extra weight on matches early in the answer}
  no answer prior: {model.answer_prior: false, description: no score for the answer on its own}
  no question type: {model.question_type: false, description: no link between the question's first words and the answer}
  no length feature: {model.length_feature: false, description: the answer's length is not used}
  pointwise loss: {train.loss: pointwise, description: each answer is judged alone instead of against the other candidates}
  no weight decay: {train.weight_decay: 0, description: large weights are not penalised}
  no averaging: {train.average: 0, description: the last weights instead of their running average}
  with a reader: {model.reader: 16, description: adds a convolution that reads the order of the answer's words}
