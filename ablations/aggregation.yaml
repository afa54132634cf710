description: Does it matter by which sentence vector the memory pools are searched?
extends: common/both-mmns.yaml
variants:
  MMN: {description: the whole model}
  MMN-avg: {model.aggregate: mean, description: memory's similar sentences found by mean word vector}
  MMN-bilinear: {model.aggregate: bilinear, description: memory's similar sentences found by a learned vector}
paper:
  source: Wu et al. 2023, Table 4
  scores:
    MMN: {map: 0.7659, mrr: 0.7847}
    MMN-avg: {map: 0.7485, mrr: 0.7690}
    MMN-bilinear: {map: 0.7467, mrr: 0.7672}
