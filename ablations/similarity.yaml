description: The paper's Eq. 2 can be read in two ways. Does either give MMN its published score?
extends: common/wikiqa.yaml
model: mmn
seeds: 3
variants:
  rank-one: {description: word similarity is a product of one number for each word}
  scalar: {model.similarity: scalar, description: word similarity is a scaled dot product}
