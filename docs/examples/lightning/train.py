"""Tell the inside of a circle from its outside. An ordinary script with Lightning."""

import argparse

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self, lr, linear):
        super().__init__()
        self.lr = lr
        self.layers = nn.Sequential(
            nn.Linear(2, 32), nn.Identity() if linear else nn.ReLU(), nn.Linear(32, 2)
        )

    def step(self, split, x, y):
        logits = self.layers(x)
        loss = nn.functional.cross_entropy(logits, y)
        scores = {f"{split}_loss": loss, f"{split}_acc": (logits.argmax(1) == y).float().mean()}
        self.log_dict(scores, on_step=False, on_epoch=True, prog_bar=True)
        return loss

    def training_step(self, batch):
        return self.step("train", *batch)

    def validation_step(self, batch):
        self.step("val", *batch)

    def test_step(self, batch):
        self.step("test", *batch)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), self.lr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.03)
    parser.add_argument("--linear", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    points = torch.randn(3, 256, 2, generator=torch.Generator().manual_seed(0))
    train, val, test = [DataLoader(TensorDataset(x, (x.norm(dim=1) < 1.2).long()), 32) for x in points]

    lightning.seed_everything(args.seed)
    trainer = lightning.Trainer(
        max_epochs=5, logger=CSVLogger("."), callbacks=ModelCheckpoint(monitor="val_loss")
    )
    trainer.fit(Classifier(args.lr, args.linear), train, val)
    trainer.test(dataloaders=test, ckpt_path="best")
