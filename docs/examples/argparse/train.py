"""Tell the inside of a circle from its outside. An ordinary script with argparse."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.03)
parser.add_argument("--width", type=int, default=32)
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--linear", action="store_true")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", default=".")
args = parser.parse_args()

points = torch.randn(3, 256, 2, generator=torch.Generator().manual_seed(0))
train, val, test = [(x, (x.norm(dim=1) < 1.2).long()) for x in points]

torch.manual_seed(args.seed)
activation = nn.Identity() if args.linear else nn.ReLU()
model = nn.Sequential(nn.Linear(2, args.width), activation, nn.Linear(args.width, 2))
optimizer = torch.optim.AdamW(model.parameters(), args.lr)

best = float("inf")
for epoch in range(args.epochs):
    for batch in torch.randperm(256).split(32):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(train[0][batch]), train[1][batch]).backward()
        optimizer.step()
    loss = nn.functional.cross_entropy(model(val[0]), val[1]).item()
    print(f"epoch {epoch}: val loss {loss:.4f}")
    if loss < best:
        best = loss
        torch.save(model.state_dict(), f"{args.out}/best.pt")

model.load_state_dict(torch.load(f"{args.out}/best.pt"))
print(f"test acc: {(model(test[0]).argmax(1) == test[1]).float().mean():.2%}")
