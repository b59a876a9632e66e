"""What arviz-plots' backends lack: literal text, boxes, heat maps, images and a legend of areas.

Each module has the same functions. Those that draw take ArviZ's arguments and colour aliases, and
stand in for any ArviZ function of the same name.
"""

from modelcheck.plots.panel import OVER, UNDER

DIVERGING = (UNDER, "#f7f7f7", OVER)
LEGEND_SIZE = 12
