description: Do memories of a question's candidates and of training questions help mmn-plus?
extends: common/wikiqa.yaml
encoder: {name: minilm-words, dim: 256}
model: mmn-recall
variants:
  both memories: {description: the whole model}
  no precedents: {model.precedents: false, description: no memory of training questions and their right answers}
  no candidates: {model.candidates: false, description: no memory of the question's candidates}
  no memory: {model.candidates: false, model.precedents: false, description: each answer is scored on its own}
