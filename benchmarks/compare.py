"""`align` beside small_gicp, and `change` beside py4dgeo: `compare.py gpu|cpu`."""

import logging
import sys
import tempfile
from contextlib import chdir
from functools import partial

import numpy as np
from common import finished, installed, race, report

from octree_cli import align, change
from octree_cli.bench import synthetic
from octree_cli.engines import choice
from octree_cli.registration.motion import moved, screw
from octree_cli.runtime.parallel import THREADS


def small_gicp(source, reference):
    import small_gicp

    options = {
        "downsampling_resolution": 0.002,
        "max_correspondence_distance": 0.1,
        "max_iterations": 50,
    }
    found = small_gicp.align(
        reference, source, registration_type="PLANE_ICP", num_threads=THREADS, **options
    )
    return found.T_target_source


def py4dgeo(before, after, core):
    with chdir(tempfile.gettempdir()):  # it opens a log where it is imported
        import py4dgeo

    logging.getLogger("py4dgeo").disabled = True
    epochs = py4dgeo.Epoch(before), py4dgeo.Epoch(after)
    sizes = {"normal_radii": [5.0], "cyl_radius": 3.0, "max_distance": 10.0}
    return py4dgeo.M3C2(epochs=epochs, corepoints=core, **sizes).run()


def aligning(device, adopt, wait):
    pose = screw(np.array([0, 0, np.radians(3), 0.02, -0.01, 0.015]))
    source, reference = np.split(synthetic.cloud("scan", 2 * 10**6).astype(float), 2)
    source = moved(source, np.linalg.inv(pose))
    ours = partial(align, adopt(source), adopt(reference), device=device)
    times, errors = race({"octree": wait(ours)}), [f"error {abs(ours().matrix - pose).max():.1g}"]
    if installed("small_gicp"):
        times |= race({"small_gicp": partial(small_gicp, source, reference)}, runs=1, warm_up=False)
        errors.append(f"small_gicp's {abs(small_gicp(source, reference) - pose).max():.1g}")
    report("align", times, *errors)
    report("align, with a search", race({"octree": wait(partial(ours, search=True))}, runs=3))


def changing(device, adopt, wait):
    epochs = np.split(synthetic.cloud("terrain", 2 * 10**6) - (512_000, 5_403_000, 0), 2)
    by_default = partial(change, *map(adopt, epochs), device=device)
    times, remarks = race({"octree": wait(ours := partial(by_default, 5, 3, 10))}), []
    if installed("py4dgeo") and device == "cpu":
        times |= race({"py4dgeo": partial(py4dgeo, *epochs, epochs[0])}, runs=1, warm_up=False)
        # py4dgeo counts a point at the very middle of a cylinder twice, or not at all.
        core = epochs[0][::10] + 0.001
        found, (changes, rest) = ours(core=core), py4dgeo(*epochs, core)
        both = np.isfinite(found.change + changes)
        for name, a, b in (
            ("changes", found.change, changes),
            ("levels", found.detection_level, rest["lodetection"]),
        ):
            remarks.append(f"{(abs(a - b)[both] < 1e-5).mean():.3%} of {name} agree to 1e-5")
    report("change", times, *remarks)
    report("change, no options", race({"octree": wait(by_default)}))


if __name__ == "__main__":
    _, device = sys.argv
    engine = choice.choose(device)
    print(engine.hardware())
    for measure in aligning, changing:
        measure(device, engine.adopt, finished if device == "gpu" else lambda work: work)
