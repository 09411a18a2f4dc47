"""Options that several commands share."""

import click

from octree_cli.limits import MAX_DEPTH

DEPTH = click.IntRange(1, MAX_DEPTH)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")


def _check_columns(_: click.Context, __: click.Parameter, columns: str | None) -> str | None:
    if columns is not None:
        from octree_cli.errors import DataError
        from octree_cli.formats.text.columns import chosen_axes

        try:
            chosen_axes(columns, None)
        except DataError as error:
            raise click.UsageError(str(error)) from None
    return columns


columns = click.option(
    "--columns",
    metavar="LIST",
    callback=_check_columns,
    help="For text: the columns' names in order (id,y,x,z), or the numbers of x, y and z (3,2,4).",
)
