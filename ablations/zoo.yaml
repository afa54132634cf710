description: Every trained model on static vectors, on WikiQA and on clean TREC-QA.
extends: common/wikiqa.yaml
encoder: minilm-words
seeds: 3
across:
  WikiQA: {data: wikiqa, description: search queries answered by Wikipedia sentences}
  TREC-QA: {data: trecqa, description: factoid questions answered by news sentences}
variants:
  mmn-plus: {description: memory network with our repairs}
  mmn: {model: mmn, description: memory network as its paper prints it}
  cam: {model: cam, description: compares aligned words and pools them with a convolution}
  cam, word overlap: {model: {name: cam, word_overlap: true}, description: the same with a count of shared words}
  kv-memnn: {model: kv-memnn, description: key-value memory of the candidates' word windows}
  gsamn: {model: gsamn, description: memory of both texts' words with self-attention gates}
  attentive-bilstm: {model: attentive-bilstm, description: Bi-LSTM that attends to the question}
  attentive-bilstm, 2 layers: {model: {name: attentive-bilstm, layers: 2}, description: the same with two layers}
  lstm: {model: lstm, description: one-way LSTM with no attention}
  cnn: {model: cnn, description: convolution with no attention}
