description: Which parts of MMN matter on generated stories? The data is synthetic and needs no download.
data: {name: demo, limit: {train: 300}}
encoder: {name: random, dim: 32}
model: {name: mmn-plus, l_q: 4, l_a: 8}
train: {epochs: 4}
seeds: 3
variants:
  MMN: {description: the whole model}
  no memory: {model.refine: none, description: the word similarities are scored as they are}
  with a reader: {model.reader: 16, description: adds a convolution that reads the order of the answer's words}
  rank-one similarity: {model.similarity: rank-one, model.exact_match: false, description: the paper's word similarity and no bonus for identical words}
