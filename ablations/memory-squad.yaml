description: Does MMN need its memory, its two steps and their attention to extract spans? On a subset of SQuAD.
extends: common/squad.yaml
variants:
  MMN: {}
  MMN-Mr: {model.refine: columns}
  MMN-Mc: {model.refine: rows}
  MMN-Md: {model.refine: direct}
  MMN-M: {model.refine: none}
  MMN-Ar: {model.attention: columns}
  MMN-Ac: {model.attention: rows}
  MMN-A: {model.attention: none}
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
