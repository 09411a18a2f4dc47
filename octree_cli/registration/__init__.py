"""Rigid alignment of a cloud to a cloud or a mesh."""
