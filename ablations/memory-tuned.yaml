description: The memory ablation of mmn-plus, with the same search budget for every variant.
extends: common/wikiqa.yaml
variants:
  MMN: {description: the whole model}
  MMN-Mr: {model.refine: columns, description: memory without its row step}
  MMN-Mc: {model.refine: rows, description: memory without its column step}
  MMN-Md: {model.refine: direct, description: memory updated in one step instead of by rows and columns}
  MMN-M: {model.refine: none, description: no memory}
search:
  space:
    model.hops: {int: [1, 5]}
    train.dropout: {float: [0, 0.6]}
    train.lr: {log: [3e-4, 3e-2]}
