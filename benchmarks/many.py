"""`build_many` beside a loop and ocnn's batch, and the steps on a level: `many.py gpu|cpu`."""

import sys

import numpy as np
from common import finished, installed, race, report

from octree_cli import build, build_many
from octree_cli.bench import synthetic
from octree_cli.engines import choice

CASES = [(64, 20_000, 7), (64, 20_000, None), (1000, 2048, 5), (16, 500_000, 9)]
CHANNELS = 32


def timed(device, contestants):
    if device == "gpu":
        return race({name: finished(work) for name, work in contestants.items()}, runs=21)
    return race(contestants, runs=3, pick=min)


def many(device, count, size, depth):
    adopt = choice.choose(device).adopt
    clouds = [adopt(synthetic.cloud("scan", size, seed)) for seed in range(count)]
    contestants = {
        "octree": lambda: build_many(clouds, depth, device=device),
        "with every view": lambda: list(build_many(clouds, depth, device=device)),
        "loop": lambda: [build(cloud, depth, device=device) for cloud in clouds],
    }
    if installed("ocnn") and depth:
        import ocnn_peer
        import torch

        units = [ocnn_peer.normalised(torch.from_dlpack(cloud)) for cloud in clouds]
        contestants["ocnn"] = lambda: ocnn_peer.build_batch(units, depth)
    report(f"{count} x {size:,}, depth {depth}", timed(device, contestants))


def levels(device, count, depth):
    adopt = choice.choose(device).adopt
    tree = build(adopt(synthetic.cloud("scan", count)), depth, device=device)
    values = adopt(np.random.default_rng(0).random((count, CHANNELS), np.float32))
    level, root = tree.level(depth), tree.level(0)
    pooled = level.pool(values)
    steps = {
        "cells and neighbours": lambda: ((own := tree.level(depth)).cells, own.neighbours),
        "pool": lambda: level.pool(values),
        "pool to the root": lambda: root.pool(values, "max"),
        "spread": lambda: level.spread(pooled),
    }
    for name, step in steps.items():
        report(f"{count:,} points, {len(level):,} nodes: {name}", timed(device, {"octree": step}))


if __name__ == "__main__":
    _, device = sys.argv
    print(choice.choose(device).hardware())
    for case in CASES:
        many(device, *case)
    levels(device, 10**6, 8)
