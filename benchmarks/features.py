"""Features beside pgeof, and thinning by spacing, with any index build: `features.py gpu|cpu`."""

import sys
from functools import partial

import numpy as np
from common import finished, installed, race, report

from octree_cli import features, thin
from octree_cli.bench import synthetic
from octree_cli.engines import choice

# Shapes and radii, for ten million points on a GPU and one million on the CPU.
CASES = {
    "gpu": [("terrain", 4), ("terrain", 20), ("scan", 0.01), ("station", 0.3), ("uniform", 0.02)],
    "cpu": [("terrain", 8), ("scan", 0.03), ("uniform", 0.03)],
}


def pgeof_features(points, r):
    import pgeof

    ids, near_origin = pgeof.EFeatureID, points.astype(np.float64) - points.min(axis=0)
    wanted = [ids.Linearity, ids.Planarity, ids.Scattering, ids.Verticality]
    return partial(pgeof.compute_features_selected, near_origin, float(r), 50_000, wanted)


def measure(device, shape, r):
    host = synthetic.cloud(shape, 10**7 if device == "gpu" else 10**6)
    points, wait = choice.choose(device).adopt(host), finished if device == "gpu" else lambda f: f
    times = race({"octree": wait(partial(features, points, r=r, device=device))})
    if device == "cpu" and installed("pgeof"):
        times |= race({"pgeof": pgeof_features(host, r)}, runs=2, pick=min, warm_up=False)
    counts = features(points, r=r, device=device)["neighbour_count"]
    report(f"{shape} features, r = {r}", times, f"{float(counts.mean()):,.0f} neighbours")
    for name, job in {
        "features, k = 16": partial(features, points, k=16, device=device),
        f"thin, spacing {r / 4}": partial(thin, points, spacing=r / 4, device=device),
    }.items():
        report(f"{shape} {name}", race({"octree": wait(job)}))


if __name__ == "__main__":
    _, device = sys.argv
    print(choice.choose(device).hardware())
    for case in CASES[device]:
        measure(device, *case)
