"""Settings for the manual's site. `scripts/build_docs.sh` builds it."""

import re
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent))

import formulas
from docutils import nodes
from latex2mathml.converter import convert

import iclbounds

project, release = "iclbounds", iclbounds.__version__
author = project_copyright = "The iclbounds contributors"
extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
html_theme = "furo"
html_math_renderer = "mathml"  # browsers draw it themselves, so no script is fetched
templates_path = ["_templates"]
exclude_patterns = ["_templates", "**/.ipynb_checkpoints"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # the notebooks are saved with their outputs, and the tests run them

default_role = "py:obj"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
autosummary_ignore_module_all = False


def _link_notebooks(_app, _page, source):
    """Point links at docs/notebooks, which is the repository's folder under another name."""
    source[0] = source[0].replace("](../notebooks/", "](notebooks/")


def _protect_prose(_app, _what, _name, _item, _options, lines):
    """Keep an absolute value from being read as a substitution, and "Eq." as a sentence's end."""
    for number, line in enumerate(lines):
        if line.strip() == ".. rubric:: Examples":
            return
        line = re.sub(r"(?<!\\)\|(?=\S)", r"\\|", line)
        lines[number] = re.sub(r"\b(Eqs?\.) ", "\\1\N{WORD JOINER} ", line)


def _add_formulas(_app, _what, _name, item, _options, lines):
    """Set a bound's own LaTeX under its summary."""
    if item in formulas.bounds():
        end = lines.index("", next(number for number, line in enumerate(lines) if line))
        for latex, source in reversed(formulas.forms(item).items()):
            lines[end:end] = ["", f"{source}:", "", f".. math:: {latex}"]


def _write_mathml(writer, node):
    """Write one formula."""
    is_block = isinstance(node, nodes.math_block)
    mathml = convert(node.astext(), display="block" if is_block else "inline")
    writer.body.append(f'<div class="math">{mathml}</div>' if is_block else mathml)
    raise nodes.SkipNode


def setup(app):
    """Register the hooks above. They run after numpydoc's."""
    app.add_html_math_renderer("mathml", (_write_mathml, None), (_write_mathml, None))
    app.connect("source-read", _link_notebooks)
    app.connect("autodoc-process-docstring", _protect_prose, priority=600)
    app.connect("autodoc-process-docstring", _add_formulas, priority=700)
