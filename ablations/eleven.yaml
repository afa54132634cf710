description: All eleven of the paper's ablations of MMN as printed, on 20 seeds that the other specs do not use.
extends: common/wikiqa.yaml
model: mmn
seeds: [5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24]
variants:
  MMN: {}
  MMN-Mr: {model.refine: columns}
  MMN-Mc: {model.refine: rows}
  MMN-Md: {model.refine: direct}
  MMN-M: {model.refine: none}
  MMN-sim: {model.init: similarity}
  MMN-norm: {model.init: normal}
  MMN-avg: {model.aggregate: mean}
  MMN-bilinear: {model.aggregate: bilinear}
  MMN-Ar: {model.attention: columns}
  MMN-Ac: {model.attention: rows}
  MMN-A: {model.attention: none}
paper:
  source: Wu et al. 2023, Tables 4 and 6
  scores:
    MMN: {map: 0.7659, mrr: 0.7847}
    MMN-Mr: {map: 0.7378, mrr: 0.7572}
    MMN-Mc: {map: 0.7390, mrr: 0.7596}
    MMN-Md: {map: 0.7340, mrr: 0.7563}
    MMN-M: {map: 0.7105, mrr: 0.7300}
    MMN-sim: {map: 0.7571, mrr: 0.7712}
    MMN-norm: {map: 0.7380, mrr: 0.7537}
    MMN-avg: {map: 0.7485, mrr: 0.7690}
    MMN-bilinear: {map: 0.7467, mrr: 0.7672}
    MMN-Ar: {map: 0.7395, mrr: 0.7601}
    MMN-Ac: {map: 0.7442, mrr: 0.7650}
    MMN-A: {map: 0.7343, mrr: 0.7548}
