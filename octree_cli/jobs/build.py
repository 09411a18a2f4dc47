"""From cloud files to a tree file."""

from dataclasses import dataclass, replace

from octree_cli.cloud.selection import Selection
from octree_cli.jobs.inputs import Inputs
from octree_cli.runtime.errors import naming
from octree_cli.runtime.output import free_space, replacing
from octree_cli.tree import fields, file
from octree_cli.tree.arrays import Tree
from octree_cli.tree.builder import build_somewhere
from octree_cli.tree.options import Options
from octree_cli.tree.sizing import Disk


@dataclass(frozen=True)
class FileBuild:
    options: Options
    selection: Selection
    fields: bool | tuple[str, ...]
    compress: bool
    device: str

    def write(self, inputs: Inputs, out: str) -> Tree:
        """Builds the tree of the inputs together, writes it, and returns it."""
        with replacing(out) as written:
            options = replace(self.options, disk=Disk(free_space(out), self.compress))
            tree = self._tree(inputs, options)
            file.write(tree, written, compress=self.compress)
        return tree

    def _tree(self, inputs: Inputs, options: Options) -> Tree:
        if self.fields and self.fields is not True:  # a wrong name is refused before a long read
            with naming(inputs.name):
                fields.chosen_names(inputs.head(), self.fields)
        cloud = inputs.masked(self.selection) if self.fields else inputs.bare(self.selection)
        with naming(inputs.name):
            tree = build_somewhere(cloud.measured_points(), options, self.device)
            tree.system = cloud.system
            fields.store(tree, cloud, fields.chosen_names(cloud, self.fields))
        return tree
