description: >-
  Does span decoding give a published checkpoint its known score? DistilBERT, untouched, on 1,000 SQuAD dev
  questions. The checkpoint was trained on SQuAD.
data: {name: squad, limit: {train: 1, dev: 1000, test: 1}}
encoder: distilbert/distilbert-base-cased-distilled-squad
model: cross-encoder
train: {epochs: 0}
seeds: 1
split: dev
