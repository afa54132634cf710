trainable: job.py:fit
params: {width: 4, lr: 0.1}
metric: accuracy
variants: {wide: {}, narrow: {params.width: 1}}
search: {sampler: grid, space: {params.lr: [0.1, 0.2]}}
seeds: 2
