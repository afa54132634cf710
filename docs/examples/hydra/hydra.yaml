command: python train.py {overrides} seed={seed}
params: {lr: 0.03, model: {activation: ReLU}}
read_from: outputs/*/*/scores.jsonl
metric: accuracy
variants: {full: {}, linear: {params.model.activation: Identity}}
