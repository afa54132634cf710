command: python train.py {flags} --seed {seed}
params: {lr: 0.03, linear: false}
read_from: lightning_logs/version_*/metrics.csv
metric: loss
variants: {full: {}, linear: {params.linear: true}}
