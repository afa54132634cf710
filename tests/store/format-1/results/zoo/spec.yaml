name: zoo
data:
  name: demo
  task: selection
  limit: {train: 12, dev: 4, test: 4}
encoder: {name: random, dim: 8}
model: {name: mmn, question_length: 8, answer_length: 12, similarity: rank-one, position_bias: true, 
    refine: both, attention: both, hops: 1, k_q: 10, k_a: 30, residual: false, start: normal, init: 
    pools, aggregate: l2, l_q: 10, l_a: 50, own_candidates: false, token_weights: false, exact_match: 
    false, lead_match: false, answer_prior: false, question_type: false, reader: 0, length_feature: 
    false}
train: {epochs: 1, patience: 0, batch_size: 50, loss: pointwise, dropout: 0.5, optimizer: rmsprop, 
    lr: 0.01, rho: 0.9, schedule: step, halve_every: 10, warmup: 0.0, clip: 5.0, weight_decay: 0.0, 
    average: 0.0, classify: false}
seeds: [0]
