"""Tell the inside of a circle from its outside. An ordinary script with Hydra."""

import json
from pathlib import Path

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from torch import nn


@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config):
    points = torch.randn(3, 256, 2, generator=torch.Generator().manual_seed(0))
    train, val, test = [(x, (x.norm(dim=1) < 1.2).long()) for x in points]

    torch.manual_seed(config.seed)
    activation = getattr(nn, config.model.activation)()
    model = nn.Sequential(nn.Linear(2, config.model.width), activation, nn.Linear(config.model.width, 2))
    optimizer = torch.optim.AdamW(model.parameters(), config.lr)

    def accuracy(x, y):
        return (model(x).argmax(1) == y).float().mean().item()

    for _ in range(config.epochs):
        for batch in torch.randperm(256).split(32):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(train[0][batch]), train[1][batch]).backward()
            optimizer.step()
        with Path(HydraConfig.get().runtime.output_dir, "scores.jsonl").open("a") as file:
            print(json.dumps({"val_accuracy": accuracy(*val), "test_accuracy": accuracy(*test)}), file=file)


if __name__ == "__main__":
    main()
