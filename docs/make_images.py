"""Run the illustrated pages, and write what each example prints and draws below it.

python docs/make_images.py [PAGE ...]      # all take about 3 CPU minutes
"""

import io
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent
PAGES = [DOCS.parent / "README.md", DOCS / "gallery.md", DOCS / "calibration.md"]
# An example, with any printout and picture that an earlier run put below it.
EXAMPLE = re.compile(
    r"^(```python\n(.*?)^```\n)(\n```text\n.*?^```\n)?(\n!\[[^\n]*\n)?", re.DOTALL | re.MULTILINE
)


def illustrate(page: Path) -> None:
    names: dict = {}

    def rewritten(match: re.Match) -> str:
        with redirect_stdout(io.StringIO()) as printed:
            exec(match[2], names)
        parts = [match[1]]
        if printed.getvalue():
            parts.append(f"```text\n{printed.getvalue()}```\n")
        if pyplot.get_fignums():
            heading = re.findall(r"^#+ (.*)", match.string[: match.start()], re.MULTILINE)[-1]
            image = DOCS / "images" / f"{heading.lower().replace(' ', '-')}.png"
            pyplot.savefig(image, dpi=90)
            pyplot.close("all")
            parts.append(f"![{heading}]({image.relative_to(page.parent).as_posix()})\n")
        return "\n".join(parts)

    page.write_text(EXAMPLE.sub(rewritten, page.read_text()))


if __name__ == "__main__":
    with pyplot.style.context({"axes.spines.top": False, "axes.spines.right": False}):
        for page in PAGES:
            if page.stem in sys.argv[1:] or not sys.argv[1:]:
                illustrate(page)
