description: Which parts of MMN matter on generated stories? The data is synthetic and needs no download.
data: {name: demo, limit: {train: 300}}
encoder: {name: random, dim: 32}
model: {name: mmn-plus, l_q: 4, l_a: 8}
train: {epochs: 4}
seeds: 3
variants:
  MMN: {}
  no memory: {model.refine: none}
  with a reader: {model.reader: 16}
  rank-one similarity: {model.similarity: rank-one, model.exact_match: false}
