# The Bi-LSTM paper's data, cut to what two cores train on in minutes. Remove `limit` for all of it.
data: {name: wikisql, limit: {train: 1500, dev: 300, test: 1000}}
encoder: {name: minilm-table, dim: 300}
model: {name: attentive-bilstm, question_length: 32}
train: {epochs: 5}
seeds: 3
