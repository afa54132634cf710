description: The memory ablation of mmn-plus, with the same search budget for every variant.
extends: common/wikiqa.yaml
variants:
  MMN: {}
  MMN-Mr: {model.refine: columns}
  MMN-Mc: {model.refine: rows}
  MMN-Md: {model.refine: direct}
  MMN-M: {model.refine: none}
search:
  space:
    model.hops: {int: [1, 5]}
    train.dropout: {float: [0, 0.6]}
    train.lr: {log: [3e-4, 3e-2]}
