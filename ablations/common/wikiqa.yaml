# Studies that extend this share their baseline's runs.
data: wikiqa
encoder: minilm-table
model: mmn-plus
train: {epochs: 5}
seeds: 5
metric: map
