project = "modelcheck"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
html_theme = "furo"
default_role = "code"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]
