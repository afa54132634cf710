description: MMN for answer selection with every setting that its paper states (section 4.3).
data: wikiqa
encoder: {name: glove.twitter.27B.100d, dim: 100, normalize: false}  # a download of 1.4 GB
model:
  name: mmn
  hops: 3
  k_q: 10
  k_a: 30
  l_q: 10
  l_a: 50
  start: normal
train:
  optimizer: rmsprop
  lr: 0.01
  rho: 0.9  # the paper's "regularization parameter"
  schedule: step
  halve_every: 10
  batch_size: 50
  dropout: 0.5
  clip: 5
  loss: pointwise
  epochs: 20  # not stated; the rate is halved once, and the best dev epoch counts
seeds: 5
metric: map
variants:
  MMN: {description: word similarity is a product of one number for each word}
  scalar reading of Eq. 2: {model.similarity: scalar, description: word similarity is a scaled dot product}
paper:
  source: Wu et al. 2023, on WikiQA
  scores:
    MMN: {map: 0.7659, mrr: 0.7847}
