"""ArviZ's backend that records what would be drawn."""

from typing import Any

from modelcheck.plots.drawing import Page

escape = heading = str
font_size = float


def title_style(dots: float) -> dict[str, Any]:
    return {"size": dots}


def figure_kwargs(frame: Page) -> dict[str, Any]:
    return {"figsize": frame.size, "figsize_units": "dots"}


def _recorder(function: str) -> Any:
    def record(*arguments: Any, **style: Any) -> dict[str, Any]:
        element = {"function": function, "arguments": arguments[:-1], **style}
        arguments[-1].append(element)
        return element

    return record


boxes, heatmap, image, bare = map(_recorder, ("boxes", "heatmap", "image", "bare"))


def finish(collection: Any, frame: Page, style: dict[str, Any]) -> None:
    """There is nothing to arrange."""
