description: Does MMN, as its paper prints it, need its memory when every variant is tuned with the same budget?
extends: common/mmn-space.yaml
model: mmn
variants:
  MMN: {description: the whole model}
  MMN-Mr: {model.refine: columns, description: memory without its row step}
  MMN-Mc: {model.refine: rows, description: memory without its column step}
  MMN-Md: {model.refine: direct, description: memory updated in one step instead of by rows and columns}
  MMN-M: {model.refine: none, description: no memory}
paper:
  source: Wu et al. 2023, Table 4
  scores:
    MMN: {map: 0.7659, mrr: 0.7847}
    MMN-Mr: {map: 0.7378, mrr: 0.7572}
    MMN-Mc: {map: 0.7390, mrr: 0.7596}
    MMN-Md: {map: 0.7340, mrr: 0.7563}
    MMN-M: {map: 0.7105, mrr: 0.7300}
