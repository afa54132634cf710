"""A small network that tells two noisy spirals apart. It imports neither Ray nor `study`."""

import torch
from torch import nn


def spirals(count, seed):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(count) % 2
    radius = torch.rand(count, generator=generator)
    angle = 7 * radius + torch.pi * labels
    points = radius[:, None] * torch.stack([angle.cos(), angle.sin()], 1)
    return 3 * (points + 0.05 * torch.randn(count, 2, generator=generator)), labels


def network(params):
    width, activation = params["width"], nn.GELU if params["nonlinear"] else nn.Identity
    layers = [nn.Linear(2, width), activation()]
    for _ in range(params["depth"] - 1):
        layers += [nn.Linear(width, width), activation()]
    return nn.Sequential(*layers, nn.Dropout(params["dropout"]), nn.Linear(width, 2))


def fit(params, seed):
    torch.manual_seed(seed)
    (points, labels), dev, test = spirals(1024, 0), spirals(400, 1), spirals(400, 2)
    model = network(params)
    optimizer = torch.optim.Adam(model.parameters(), params["lr"])

    def accuracy(points, labels):
        return model(points).argmax(1) == labels  # one value per example, so that variants are paired

    for _ in range(params["epochs"]):
        model.train()
        for batch in torch.randperm(len(points)).split(64):
            loss = nn.functional.cross_entropy(model(points[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        model.eval()
        yield {
            "train": {"loss": loss.item()},
            "dev": {"accuracy": accuracy(*dev)},
            "test": {"accuracy": accuracy(*test)},
        }
