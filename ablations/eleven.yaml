description: All eleven of the paper's ablations of MMN as printed, on two data sets, with more seeds where a verdict is open.
extends: common/wikiqa.yaml
model: mmn
seeds: {min: 3, max: 15}
across:
  WikiQA: {data: wikiqa, description: search queries answered by Wikipedia sentences}
  TREC-QA: {data: trecqa, description: factoid questions answered by news sentences}
overall: true
variants:
  MMN: {description: the whole model}
  MMN-Mr: {model.refine: columns, description: memory without its row step}
  MMN-Mc: {model.refine: rows, description: memory without its column step}
  MMN-Md: {model.refine: direct, description: memory updated in one step instead of by rows and columns}
  MMN-M: {model.refine: none, description: no memory}
  MMN-sim: {model.init: similarity, description: memory starts as the word similarities instead of from similar sentences}
  MMN-norm: {model.init: normal, description: memory starts as random noise instead of from similar sentences}
  MMN-avg: {model.aggregate: mean, description: memory's similar sentences found by mean word vector}
  MMN-bilinear: {model.aggregate: bilinear, description: memory's similar sentences found by a learned vector}
  MMN-Ar: {model.attention: columns, description: no attention in the memory's row step}
  MMN-Ac: {model.attention: rows, description: no attention in the memory's column step}
  MMN-A: {model.attention: none, description: no attention in the memory}
paper:
  source: Wu et al. 2023, Tables 4 and 6, on WikiQA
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
