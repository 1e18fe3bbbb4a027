"""Sphinx's settings for `make site`. The pages are the repository's own Markdown, in the README's order."""

import re

from docutils import nodes
from latex2mathml.converter import convert

project = html_title = "sparsemc"
extensions = ["myst_parser"]
root_doc = "README"
include_patterns = ["*.md", "docs/*.md", "datasets/README.md"]
myst_heading_anchors = 4
myst_fence_as_directive = ["math"]
html_theme = "furo"
html_math_renderer = "mathml"
html_show_copyright = html_show_sphinx = html_copy_source = False


def with_contents(_app, name, source):
    """Each of the README's tables of pages becomes a part of the sidebar."""
    if name == root_doc:
        for caption, rows in re.findall(r"(?m)^\| (.*?) \|.*\n\| ---.*\n((?:\| \[.*\n)+)", source[0]):
            pages = "\n".join(re.findall(r"(?m)^\| \[.*?\]\((.*?)\.md\)", rows))
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def as_mathml(translator, node):
    """Browsers draw MathML themselves, so the site needs no script from elsewhere."""
    translator.body.append(
        f'<div class="math-wrapper" style="margin: 1em 0">{convert(node.astext(), display="block")}</div>'
    )
    raise nodes.SkipNode


def setup(app):
    app.connect("source-read", with_contents)
    app.add_html_math_renderer("mathml", (as_mathml, None), (as_mathml, None))
