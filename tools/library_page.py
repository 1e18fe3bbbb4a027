"""The library's reference, from its signatures and docstrings."""

import inspect

import docstring_parser

import sparsemc as smc
from sparsemc.methods import METHODS
from sparsemc.options import NO_FLAG, declared

INTRODUCTION = """# Library reference

All of these are in `sparsemc`, which the guides import as `smc`. `**options` are the [commands' flags](options.md) as
keywords. [Python](python.md) shows the library in use.

<!-- Written by `make reference`. -->
"""
PIPE = r"\|"
# A class's other methods are the library's own business.
MEMBERS = {
    "Matrix": ("summary", "to_scipy"),
    "Imputer": ("fit", "transform"),
    "GaussianEnsemble": ("measure",),
}
ATTRIBUTES = {
    "Model": "method rank shape row_ids col_ids options metrics converged summary",
    "Matrix": "shape entries kind row_ids col_ids degrees",
}


def signature(name, function):
    parameters = [
        one.replace(annotation=one.empty)
        for one in inspect.signature(function).parameters.values()
        if one.name != "self"
    ]
    return f"```text\n{name}{inspect.Signature(parameters)}\n```"


def keywords(groups, only_without_flags=False):
    for group in groups:
        for name, (field, hint) in declared(group).items():
            if NO_FLAG in getattr(hint, "__metadata__", ()) or not only_without_flags:
                yield name, field.metadata["help"]


def table(rows):
    lines = [
        f"| `{name}` | {' '.join(text.split()).replace('|', PIPE)} |" for name, text in dict(rows).items()
    ]
    return "\n".join(["| Name | Meaning |", "| --- | --- |", *lines]) if lines else ""


def described(name, thing, level="###"):
    doc = docstring_parser.parse(inspect.getdoc(thing) or "")
    groups = getattr(thing, "option_groups", ())
    named = [(one.arg_name, one.description) for one in doc.params if one.args[0] == "param"]
    named += keywords([group for group in groups if group not in METHODS.values()], only_without_flags=True)
    is_called = not inspect.isclass(thing) or name in ("Imputer", "GaussianEnsemble")
    parts = [f"{level} `{name}`", signature(name, thing) * is_called, doc.description or "", table(named)]
    return "\n\n".join(part.strip() for part in parts if part)


def of_class(name, kind):
    own = [
        member for member, one in vars(kind).items() if inspect.isfunction(one) and not member.startswith("_")
    ]
    sections = [described(name, kind)]
    if name in ATTRIBUTES:
        assert all(hasattr(kind, one) or one in kind.__dataclass_fields__ for one in ATTRIBUTES[name].split())
        sections.append("It has " + ", ".join(f"`{one}`" for one in ATTRIBUTES[name].split()) + ".")
    return sections + [
        described(f"{name}.{member}", getattr(kind, member), "####") for member in MEMBERS.get(name, own)
    ]


def library_page():
    public = {name: getattr(smc, name) for name in sorted([*smc.__all__, "Imputer"]) if name != "methods"}
    classes = {name: one for name, one in public.items() if inspect.isclass(one)}
    errors = {name: one for name, one in classes.items() if issubclass(one, Exception)}
    sections = [INTRODUCTION.strip(), "## Functions"]
    sections += [described(name, one) for name, one in public.items() if name not in classes]
    sections.append("## Classes")
    sections += [
        section for name in classes if name not in errors for section in of_class(name, classes[name])
    ]
    sections += ["## Errors", table((name, inspect.getdoc(one)) for name, one in errors.items())]
    sections += ["## Methods", "Each is in `smc.methods`, and takes `rank`, `split` and `seen` too."]
    for name, method in METHODS.items():
        own = [pair for pair in keywords([method]) if pair[0] not in ("rank", "split", "seen")]
        sections += [
            f"### `{method.__name__}`",
            f'{inspect.getdoc(method)} Its name is `"{name}"`.',
            table(own),
        ]
    return "\n\n".join(filter(None, sections)) + "\n"
