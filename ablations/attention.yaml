description: Do the row and column steps need attention?
extends: common/both-mmns.yaml
variants:
  MMN: {description: the whole model}
  MMN-Ar: {model.attention: columns, description: no attention in the memory's row step}
  MMN-Ac: {model.attention: rows, description: no attention in the memory's column step}
  MMN-A: {model.attention: none, description: no attention in the memory}
paper:
  source: Wu et al. 2023, Tables 4 and 6
  scores:
    MMN: {map: 0.7659, mrr: 0.7847}
    MMN-Ar: {map: 0.7395, mrr: 0.7601}
    MMN-Ac: {map: 0.7442, mrr: 0.7650}
    MMN-A: {map: 0.7343, mrr: 0.7548}
