"""Tables from the output of `calls.py` and `commands.py`: all times, and the worst gaps first."""

import fileinput
import json
from itertools import groupby, pairwise

SHOWN = 15


def against_peer(record):
    if "peer" not in record:
        return ""
    return f" ({'>' * record['peer_stopped']}{record['peer_seconds'] / record['seconds']:.1f})"


def print_times(records):
    """In ms, and in brackets the best peer's time over ours."""
    cells = {(r["engine"], r["points"], r["call"], r["cloud"]): r for r in records}
    calls = list(dict.fromkeys(record["call"] for record in records))
    for (engine, points), keys in groupby(sorted(cells), key=lambda key: key[:2]):
        clouds = sorted({key[3] for key in keys})
        print(f"\n{f'{engine} {points:,}':<16}", *(f"{cloud[:16]:>16}" for cloud in clouds))
        for call in calls:
            row = [cells.get((engine, points, call, cloud)) for cloud in clouds]
            texts = [f"{1e3 * r['seconds']:.4g}{against_peer(r)}" if r else "" for r in row]
            if any(texts):
                print(f"{call:<16}", *(f"{text:>16}" for text in texts))


def print_worst(title, scored):
    print(f"\n{title}")
    for score, r in sorted(scored, key=lambda pair: -pair[0])[:SHOWN]:
        case = f"{r['engine']} {r['call']} {r['cloud']} {r['points']:,}"
        print(f"{score:8.2f}  {case}: {1e3 * r['seconds']:.4g} ms  {r.get('peer', '')}")


def growth(records, measure):
    """From each size to ten times that size."""
    ordered = sorted(records, key=lambda r: (r["engine"], r["call"], r["cloud"], r["points"]))
    for small, large in pairwise(ordered):
        is_same = all(small[name] == large[name] for name in ("engine", "call", "cloud"))
        if is_same and large["points"] == 10 * small["points"]:
            yield large[measure] / max(small[measure], 1e-9), large


if __name__ == "__main__":
    with fileinput.input() as lines:
        timed = [record for record in map(json.loads, lines) if "seconds" in record]
    print_times(timed)
    with_peer = [record for record in timed if "peer" in record]
    print_worst(
        "Our time over the best peer's", [(r["seconds"] / r["peer_seconds"], r) for r in with_peer]
    )
    large = [record for record in timed if record["points"] >= 10**7]
    print_worst(
        "Our time over that of the bytes, from 10M points",
        [(r["seconds"] / r["copy"], r) for r in large],
    )
    print_worst("Time for ten times the points", growth(timed, "seconds"))
    print_worst("Memory for ten times the points", growth(timed, "peak"))
