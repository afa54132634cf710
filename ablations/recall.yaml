description: Does a memory of training questions and their right answers help mmn-plus?
extends: common/wikiqa.yaml
encoder: {name: minilm-words, dim: 256}
model: mmn-recall
variants:
  recall: {description: the whole model}
  no memory: {model.precedents: false, description: no memory of training questions}
