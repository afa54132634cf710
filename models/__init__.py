"""The zoo: plain `nn.Module`s. The registry and all settings import without torch."""
