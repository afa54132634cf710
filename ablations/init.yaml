description: Does it help to start the memory from pools of similar training sentences?
extends: common/both-mmns.yaml
variants:
  MMN: {description: the whole model}
  MMN-sim: {model.init: similarity, description: memory starts as the word similarities instead of from similar sentences}
  MMN-norm: {model.init: normal, description: memory starts as random noise instead of from similar sentences}
paper:
  source: Wu et al. 2023, Table 4
  scores:
    MMN: {map: 0.7659, mrr: 0.7847}
    MMN-sim: {map: 0.7571, mrr: 0.7712}
    MMN-norm: {map: 0.7380, mrr: 0.7537}
