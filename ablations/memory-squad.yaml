description: Does MMN need its memory, its two steps and their attention to extract spans? On a subset of SQuAD.
extends: common/squad.yaml
variants:
  MMN: {description: the whole model}
  MMN-Mr: {model.refine: columns, description: memory without its row step}
  MMN-Mc: {model.refine: rows, description: memory without its column step}
  MMN-Md: {model.refine: direct, description: memory updated in one step instead of by rows and columns}
  MMN-M: {model.refine: none, description: no memory}
  MMN-Ar: {model.attention: columns, description: no attention in the memory's row step}
  MMN-Ac: {model.attention: rows, description: no attention in the memory's column step}
  MMN-A: {model.attention: none, description: no attention in the memory}
paper:
  source: Wu et al. 2023, Tables 4 and 6, on all of SQuAD
  scores:
    MMN: {f1: 0.873, em: 0.802}
    MMN-Mr: {f1: 0.853, em: 0.781}
    MMN-Mc: {f1: 0.858, em: 0.786}
    MMN-Md: {f1: 0.856, em: 0.784}
    MMN-M: {f1: 0.841, em: 0.775}
    MMN-Ar: {f1: 0.859, em: 0.787}
    MMN-Ac: {f1: 0.862, em: 0.791}
    MMN-A: {f1: 0.856, em: 0.780}
