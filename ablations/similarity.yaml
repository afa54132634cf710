description: The paper's Eq. 2 can be read in two ways. Does either give MMN its published score?
extends: common/wikiqa.yaml
model: mmn
seeds: 3
variants:
  rank-one: {}
  scalar: {model.similarity: scalar}
