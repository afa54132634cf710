data: {name: demo, limit: {train: 12, dev: 4, test: 4}}
encoder: {name: random, dim: 8}
model: {name: mmn, hops: 1, question_length: 8, answer_length: 12}
train: {epochs: 1}
seeds: 1
