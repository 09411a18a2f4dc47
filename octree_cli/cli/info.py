"""`octree info`."""

from typing import TYPE_CHECKING, Any

import click

from octree_cli.cli import files, options, output
from octree_cli.cli.errors import USERS_ERRORS, message_of
from octree_cli.cloud.formats.paths import cloud_files, tree_files
from octree_cli.runtime.errors import DataError

if TYPE_CHECKING:
    from octree_cli.cloud.formats.reading import CloudFile


@click.command(epilog="Example: octree info out.npz --check")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=files.PATH)
@click.option("--check", is_flag=True, help="Verify a tree's checksums and invariants.")
@options.columns
@options.as_json
def info(paths: tuple[str, ...], check: bool, columns: str | None, as_json: bool) -> None:
    """Describe clouds, meshes or trees.

    FILE is a cloud, a mesh, a tree file, a sharded tree, or a folder of clouds or of tree files.
    Each file is described on its own, and a tree level by level.
    """
    from octree_cli.tree.npz_reader import is_tree

    files.refuse_stdin_twice(paths)
    for number, file in enumerate([file for path in paths for file in _files_of(path)]):
        print(end="\n" * bool(number and not as_json))
        if is_tree(file):
            _show_tree(file, check, as_json)
        elif check:
            raise click.UsageError(f"{file}: --check is for tree files")
        else:
            _show_cloud(file, columns, as_json)


def _files_of(path: str) -> list[str]:
    """A folder without clouds stands for its tree files."""
    try:
        return cloud_files(path)
    except DataError:
        if trees := tree_files(path):
            return trees
        raise


def _show_tree(file: str, check: bool, as_json: bool) -> None:
    summary, levels = _describe_tree(file, check)
    if as_json:
        output.json_line(summary | {"levels": levels})
        return
    output.fields(summary)
    print()
    if output.is_terminal():
        levels = [{n: output.for_people(n, v) for n, v in level.items()} for level in levels]
    output.table(list(levels[0]), (list(level.values()) for level in levels))


def _show_cloud(file: str, columns: str | None, as_json: bool) -> None:
    from octree_cli.cloud.formats.reading import CloudFile
    from octree_cli.jobs.describe import describe

    source = CloudFile(file, columns)
    facts = {"file": file, "kind": "cloud", **describe(source), **_mesh_facts(source)}
    if as_json:
        output.json_line(facts)
        return
    fields = [(name, *field.values()) for name, field in facts.pop("fields").items()]
    classes = facts.pop("classes").items()
    output.fields(facts)
    if not output.is_terminal():  # each row still starts with a key
        output.tab_separated(
            [*(("field", *row) for row in fields), *(("class", *row) for row in classes)]
        )
        return
    fields = [
        (*row[:2], *(output.rounded(end, _digits(row[1])) for end in row[2:])) for row in fields
    ]
    for headings, rows in (
        (("field", "type", "min", "max"), fields),
        (("class", "points"), classes),
    ):
        if rows:
            print()
            output.table(headings, rows)


def _mesh_facts(source: CloudFile) -> dict[str, Any]:
    """Empty for a file without faces. Faces that cannot be read get a note, and are no error."""
    from octree_cli.cloud.mesh import Mesh

    try:
        if not source.has_faces():
            return {}
        vertices = source.read(with_fields=False).points
        mesh = Mesh(vertices, source.triangles(vertices))
    except USERS_ERRORS as error:
        output.note(f"the faces are not described: {message_of(error)}")
        return {}
    return {"faces": len(mesh.faces), "watertight": mesh.is_watertight}


def _digits(type_name: str) -> int:
    """Enough for a GPS time in float64, without the noise of a smaller type."""
    return 12 if type_name == "float64" else 4


def _describe_tree(file: str, check: bool) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    from octree_cli.api.tree import load
    from octree_cli.cloud.crs import system_facts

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
        **({"fields": list(tree.fields)} if tree.fields else {}),
        **(system_facts(tree.system) if tree.system else {}),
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
