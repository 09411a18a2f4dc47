"""A cloud's fields in a tree, and the way back to that cloud.

`Tree.fields` has an array for each field, in the order of the tree's points. `Tree.source` has what
else a writer needs to know, as `cloud.storage` describes it.
"""

from collections.abc import Callable, Iterable, Mapping

from octree_cli.cloud.cloud import Cloud, unknown_field
from octree_cli.cloud.fields import AXES
from octree_cli.cloud.merging import LAS_RECORDS
from octree_cli.cloud.storage import columns, described, description, from_columns, portable
from octree_cli.engines.transfer import to_host
from octree_cli.runtime import memory
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.indexing import take_rows
from octree_cli.tree.arrays import Tree

Wanted = bool | str | Iterable[str]  # all fields or none, or some by name


def chosen_names(cloud: Cloud, wanted: Wanted) -> list[str]:
    if isinstance(wanted, bool):
        return cloud.fields if wanted else []
    spellings = [wanted] if isinstance(wanted, str) else list(wanted)
    for spelling in spellings:
        if spelling not in cloud:
            raise unknown_field(spelling, cloud.fields)
    return [name for name in dict.fromkeys(map(cloud.name_for, spellings)) if name not in AXES]


def store(tree: Tree, cloud: Cloud, names: list[str]) -> None:
    """Give a tree these fields of the cloud that it was built from."""
    if names:
        rows, las = to_host(tree.point_index), cloud.las
        size = sum(values.itemsize for values in columns(cloud.emptied(), names).values())
        memory.require(len(rows) * (size + (las.rows.shape[1] if las else 0)), "sorting the fields")
        unpacked = {name: take_rows(v, rows) for name, v in cloud.unpacked.items() if name in names}
        ordered = cloud.replaced(unpacked=unpacked, las=las and las.take(rows))
        tree.fields, tree.source = columns(ordered, names), source_arrays(cloud, names)


def source_arrays(cloud: Cloud, names: list[str]) -> dict[str, Array]:
    """A LAS layout is kept only with all its fields; it would make up zeros for any others."""
    head = portable(cloud.emptied())
    if unstored := [name for name in head.fields if name not in names]:
        head = head.with_left_out(
            f"the fields that the tree does not store ({', '.join(unstored)})"
        )
    if head.las and not set(head.las.layout.names) <= set(names):
        lost = [LAS_RECORDS] * bool(head.las.layout.other_records)
        head = head.replaced(las=None).with_left_out(*lost)
    return description(head)


def restored(tree: Tree, points: Array, pick: Callable[[Array], Array]) -> Cloud:
    """A cloud of some of a tree's points. `pick` takes their values from a stored field."""
    fields = from_columns({name: pick(values) for name, values in tree.fields.items()})
    cloud = Cloud(points, crs=tree.system).replaced(unpacked=fields)
    try:
        return _as_in_source(cloud, tree.source)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError) as error:
        raise DataError(f"damaged: the fields do not fit their description ({error})") from None


def _as_in_source(cloud: Cloud, source: Mapping[str, Array]) -> Cloud:
    if not source:
        return cloud
    origin, layout, facts = described(source)
    if layout is None:
        return cloud.replaced(origin=origin)
    from octree_cli.cloud.las.points import LasPoints

    packed = {name: v for name, v in cloud.unpacked.items() if name not in facts["unpacked"]}
    las, exact = LasPoints.packing(layout, len(cloud), packed)
    unpacked = {name: values for name, values in cloud.unpacked.items() if name not in exact}
    return cloud.replaced(origin=origin, las=las, unpacked=unpacked)
