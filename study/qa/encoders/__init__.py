"""From questions to batches of token vectors: static tables, pretrained transformers, and their caches."""
