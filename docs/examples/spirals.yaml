description: Which parts does a small network need to tell two spirals apart? The data is synthetic.
trainable: spirals.py:fit
params: {width: 32, depth: 3, nonlinear: true, dropout: 0.1, lr: 1e-3, epochs: 12}
metric: accuracy
seeds: 5
margin: 0.02

variants:
  full: {}
  one layer: {params.depth: 1}
  linear: {params.nonlinear: false}
  no dropout: {params.dropout: 0}

search:
  trials: 20
  space:
    params.lr: {log: [1e-4, 0.3]}
    params.width: [16, 32, 64]
