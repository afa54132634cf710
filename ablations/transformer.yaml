description: Does MMN, or its memory, add anything to a fine-tuned transformer? The checkpoint was trained on MS MARCO.
data: wikiqa
encoder: {name: cross-encoder/ms-marco-MiniLM-L6-v2, dropout: false}  # a fifth faster on CPU
model: mmn-plus
train: {epochs: 1}
seeds: 3
metric: map
variants:
  MMN: {description: MMN on top of the fine-tuned transformer}
  plain: {model.name: cross-encoder, description: the transformer's own head instead of MMN}
  untouched: {model.name: cross-encoder, train.epochs: 0, description: the checkpoint with no fine-tuning}
  MMN-M: {model.refine: none, description: no memory}
paper:
  source: Wu et al. 2023
  scores:
    MMN on BERT-large: {map: 0.8635, mrr: 0.8742}
    MMN on RoBERTa-large with transfer: {map: 0.9323, mrr: 0.9460}
