"""From a field's values to colours, and their legend. It needs matplotlib."""

from typing import Any, Protocol

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.patches import Patch
from numpy.typing import NDArray

from octree_cli.cloud.fields import AXES
from octree_cli.runtime.errors import Option, OptionError, Phrase

_SAMPLES = 200_000
_CLIPPED = 1  # percent of the values at either end of a scale
_CLIPPED_CHANGE = 0.05  # most of a site does not change, so the rare values are the result
_MOST_CLASSES = 12  # of whole numbers that are told apart, and of lines in a legend
_LABELS = "classification", "cluster", "point_source_id"  # however many values they have
_CHANGE = "change"  # its scale diverges even if all its values have one sign
_NO_VALUE = (0.42, 0.42, 0.42)

# The classes of the LAS specification, in the colours that are usual for them.
_CLASSES = {
    0: ("never classified", "#bdbdbd"), 1: ("unclassified", "#9e9e9e"), 2: ("ground", "#a9743b"),
    3: ("low vegetation", "#a6d96a"), 4: ("medium vegetation", "#4daf4a"),
    5: ("high vegetation", "#1a7a32"), 6: ("building", "#e03c31"), 7: ("low noise", "#ff00ff"),
    8: ("key point", "#ffd92f"), 9: ("water", "#2c7fdb"), 10: ("rail", "#7b3294"),
    11: ("road", "#404040"), 12: ("overlap", "#ffff99"), 13: ("guard wire", "#fdb863"),
    14: ("conductor", "#ff9900"), 15: ("tower", "#b35806"), 16: ("connector", "#fee0b6"),
    17: ("bridge deck", "#8073ac"), 18: ("high noise", "#c51b7d"),
}  # fmt: skip


class Palette(Protocol):
    def colours(self, corners: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        """Red, green and blue from 0 to 1, from three values for each pixel and their shares."""

    def explain(self, axes: Any) -> None: ...


def palette_for(field: str, values: NDArray[Any], ends: tuple[float, float] | None) -> Palette:
    """`values` are those of the points that are drawn. Any `ends` are those of a colour bar."""
    if ends is not None:
        if values.ndim > 1 or values.dtype.kind not in "biuf":
            raise OptionError(Phrase("{} needs a field of numbers, not {}", Option("range"), field))
        return _Scale(field, values, ends)
    if values.ndim > 1:
        return _Own()
    is_few = values.dtype.kind in "biu" and len(np.unique(_sample(values))) <= _MOST_CLASSES
    if is_few or field in _LABELS or values.dtype.kind not in "fiu":
        return _Classes(field, values)
    return _Scale(field, values, None)


def _sample(values: NDArray[Any]) -> NDArray[Any]:
    return values[:: len(values) // _SAMPLES + 1]


class _Own:
    def colours(self, corners: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(np.einsum("ijk,ij->ik", corners, weights) / 255)

    def explain(self, axes: Any) -> None:
        """Colours need no legend."""


class _Scale:
    """A colour bar, which diverges around 0 if the values have both signs.

    It leaves out the most extreme values, and so names the least and the greatest at its ends.
    With given `ends`, the colours do not depend on the values, so that pictures can share them.
    """

    def __init__(self, field: str, values: NDArray[Any], ends: tuple[float, float] | None) -> None:
        finite = values[np.isfinite(values)]
        self._field, self._has_gaps = field, len(finite) < len(values)
        self._extremes = (float(finite.min()), float(finite.max())) if len(finite) else None
        low, high = ends or self._fitting_ends(finite)
        is_signed = low == -high != 0 and field not in AXES
        colours = colormaps["coolwarm" if is_signed else "viridis"].with_extremes(bad=_NO_VALUE)
        self._scale = ScalarMappable(Normalize(low, high), colours)

    def _fitting_ends(self, finite: NDArray[Any]) -> tuple[float, float]:
        low, high = 0.0, 1.0
        if self._extremes:
            clipped = _CLIPPED_CHANGE if self._field == _CHANGE else _CLIPPED
            low, high = np.percentile(_sample(finite).astype(np.float64), [clipped, 100 - clipped])
            if low == high:
                low, high = self._extremes
        if self._field == _CHANGE or (low < 0 < high and self._field not in AXES):
            high = max(-low, high) or 1
            low = -high
        return low, high

    def colours(self, corners: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(invalid="ignore"):
            values = np.where(weights > 0, corners * weights.astype(np.float64), 0).sum(axis=1)
        return np.asarray(self._scale.to_rgba(values)[:, :3])

    def explain(self, axes: Any) -> None:
        bar = axes.figure.colorbar(
            self._scale, axes.inset_axes((1.03, 0.15, 0.025, 0.7)), extend="both"
        )
        bar.set_label(self._field, parse_math=False)
        bar.formatter.set_useOffset(False)
        if self._extremes:
            least, greatest = map(self._text_of, self._extremes)
            bar.ax.text(0, -0.06, f"min {least}", va="top", transform=bar.ax.transAxes)
            bar.ax.text(0, 1.06, f"max {greatest}", va="bottom", transform=bar.ax.transAxes)
        if self._has_gaps:
            _legend(axes, None, {"no value": _NO_VALUE}, "upper left", 0)

    def _text_of(self, value: float) -> str:
        """The value with enough digits to resolve a hundredth of the bar."""
        low, high = self._scale.get_clim()
        ratio = min(abs(value) / (high - low), 1e12) if high > low else 1
        return f"{value:.{3 + int(np.log10(max(ratio, 1)) + 0.5)}g}"


class _Classes:
    def __init__(self, field: str, values: NDArray[Any]) -> None:
        self._field = field
        self._values, self._counts = np.unique(values, return_counts=True)
        turns = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])[:, :3]  # strong ones first
        self._colours, self._names = turns[np.arange(len(self._values)) % len(turns)], {}
        for place, value in enumerate(self._values.tolist()):
            if field == "classification" and value in _CLASSES:
                self._names[place], colour = _CLASSES[value]
                self._colours[place] = to_rgb(colour)
            elif field == "cluster" and value == -1:
                self._names[place], self._colours[place] = "none", _NO_VALUE

    def colours(self, corners: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
        nearest = corners[np.arange(len(corners)), weights.argmax(axis=1)]
        return np.asarray(
            self._colours[self._values.searchsorted(nearest).clip(0, len(self._values) - 1)]
        )

    def explain(self, axes: Any) -> None:
        commonest = np.sort(np.argsort(-self._counts, kind="stable")[:_MOST_CLASSES]).tolist()
        lines: dict[str, Any] = {
            f"{self._values[own]!s:.40} {self._names.get(own, '')}": self._colours[own]
            for own in commonest
        }
        if rest := len(self._values) - len(lines):
            lines[f"and {rest:,} more"] = "none"
        _legend(axes, self._field, lines, "center left", 0.5)


def _legend(axes: Any, title: str | None, lines: dict[str, Any], place: str, height: float) -> None:
    patches = [Patch(color=colour) for colour in lines.values()]
    legend = axes.legend(
        patches, list(lines), title=title, loc=place, bbox_to_anchor=(1.01, height), frameon=False
    )
    for text in (legend.get_title(), *legend.get_texts()):
        text.set_parse_math(False)
