description: Every trained model on static vectors, on WikiQA and on clean TREC-QA.
extends: common/wikiqa.yaml
seeds: 3
across:
  WikiQA: {data: wikiqa}
  TREC-QA: {data: trecqa}
variants:
  mmn-plus: {}
  mmn: {model: mmn}
  cam: {model: cam}
  attentive-bilstm: {model: attentive-bilstm}
  attentive-bilstm, 2 layers: {model: {name: attentive-bilstm, layers: 2}}
  lstm: {model: lstm}
  cnn: {model: cnn}
