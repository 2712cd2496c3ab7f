"""Settings for Sphinx. The build downloads nothing."""

import sknested

project = "sknested"
release = sknested.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "auto_examples",
    "filename_pattern": r"\.py$",
    "download_all_examples": False,
    "write_computation_times": False,
    "remove_config_comments": True,
}

html_theme = "pydata_sphinx_theme"
html_title = "sknested"
html_show_copyright = False
html_sidebars = {"**": ["sidebar-nav-bs"], "index": []}
# Elsewhere the room goes to code of 88 columns and to wide tables.
html_theme_options = {"secondary_sidebar_items": {"generated/*": ["page-toc"]}}
