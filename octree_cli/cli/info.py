"""`octree info`."""

from typing import Any

import click

from octree_cli.cli import files, options, output


@click.command(epilog="Example: octree info out.npz --check")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=files.PATH)
@click.option("--check", is_flag=True, help="Verify a tree's checksums and invariants.")
@options.columns
@options.as_json
def info(paths: tuple[str, ...], check: bool, columns: str | None, as_json: bool) -> None:
    """Describe trees, level by level, or clouds.

    FILE is a tree file or folder, or a cloud.
    """
    files.refuse_stdin_twice(*paths)
    for number, file in enumerate(paths):
        print(end="\n" * bool(number and not as_json))
        _show(file, check, columns, as_json)


def _show(file: str, check: bool, columns: str | None, as_json: bool) -> None:
    if not files.is_tree(file):
        if check:
            raise click.UsageError(f"{file}: --check is for tree files")
        output.fields(_describe_cloud(file, columns), as_json)
        return
    summary, levels = _describe_tree(file, check)
    if as_json:
        output.json_line(summary | {"levels": levels})
    else:
        output.fields(summary)
        print()
        for level in levels if output.is_terminal() else ():
            level["cell_size"] = float(f"{level['cell_size']:.6g}")  # to fit 80 columns
        output.table(list(levels[0]), (list(level.values()) for level in levels))


def _describe_tree(file: str, check: bool) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    from octree_cli.loading import load

    tree = load(file, check=check)
    stats, offsets = tree.level_stats.tolist(), tree.level_offsets.tolist()
    summary = {
        "file": file,
        "kind": "tree",
        **tree.summary(),
        "leaf_size": tree.leaf_size,
        "origin": tree.origin.tolist(),
        "size": tree.size,
        "neighbours": tree.has_neighbours,
        "bytes": tree.stored_bytes(),
        "checked": check,
    }
    levels = [
        {
            "level": level,
            "first_node": offsets[level],
            "nodes": offsets[level + 1] - offsets[level],
            "occupied": occupied,
            "cell_size": tree.cube.cell_size(level),
            "mean_points": round(points / max(occupied, 1), 2),
            "most_points": most,
        }
        for level, (occupied, points, most) in enumerate(stats)
    ]
    return summary, levels


def _describe_cloud(file: str, columns: str | None) -> dict[str, Any]:
    from octree_cli import formats
    from octree_cli.bounds import host_bounds

    scan = formats.read_scan(file, columns, with_fields=False)
    points = scan.points
    low, high, finite = host_bounds(points)
    return {
        "file": file,
        "kind": "cloud",
        "format": scan.format_name,
        "points": finite,
        "dropped": len(points) - finite,
        "dtype": points.dtype.name,
        "min": low if finite else None,
        "max": high if finite else None,
    }
