# One search for each model gives a winner, and no verdict. zoo.yaml scores the presets on test.
description: The same small search on WikiQA's dev split for every static model but the printed MMN.
extends: common/wikiqa.yaml
encoder: minilm-words
split: dev
seeds: 1
variants:
  mmn-plus: {description: memory network with our repairs}
  cam: {model: cam, description: compares aligned words and pools them with a convolution}
  kv-memnn: {model: kv-memnn, description: key-value memory of the candidates' word windows}
  gsamn: {model: gsamn, description: memory of both texts' words with self-attention gates}
  attentive-bilstm: {model: attentive-bilstm, description: Bi-LSTM that attends to the question}
  lstm: {model: lstm, description: one-way LSTM with no attention}
  cnn: {model: cnn, description: convolution with no attention}
search:
  trials: 6
  start: [{train.lr: 0.005, train.dropout: 0, train.average: 0.98}]
  space:
    train.lr: {log: [5e-4, 2e-2]}
    train.dropout: [0, 0.1, 0.3]
    train.weight_decay: [0, 1e-4, 1e-3, 0.004, 0.01]
    train.average: [0, 0.98]
    model.hops: {int: [1, 3]}
    model.both_ways: [false, true]
