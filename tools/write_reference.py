"""Write the commands' flags and the reference pages from the library's declarations, and list the usual kernels."""

import dataclasses
import inspect
import json
import tempfile
import typing
from collections import defaultdict
from pathlib import Path

import docstring_parser

import sparsemc as smc
from sparsemc.advice import flag_of
from sparsemc.cli.commands import COMMANDS
from sparsemc.cli.display import Display
from sparsemc.cli.flags import Flag
from sparsemc.execution.runtime import RuntimeOptions
from sparsemc.kernels.ahead import described
from sparsemc.kernels.disk_cache import KernelCache
from sparsemc.linalg.limits import Seed
from sparsemc.methods import METHODS
from sparsemc.options import DURATION, NO_FLAG, REPEATED, alternatives, declared
from sparsemc.store.files import Output
from tools.library_page import library_page

ROOT = Path(__file__).parents[1]
PLAN = Flag(
    "--plan", "plan", "switch", "Print the memory, disk and passes that the fit needs, and stop.", "Options"
)
INTRODUCTION = """# Command reference

Each flag is also a keyword in Python: `--max-iter 50` is `max_iter=50`, `--no-value` is `value=False`, and `--for` is
`rows`. A duration is like `90m`, `12h` or `7d`, and in Python it is in seconds. Those under [Running](#running) go to
`smc.runtime`, apart from `overwrite`. [Commands](cli.md) says what each command does.

<!-- Written by `make reference`. -->
"""


def marks(hints):
    return {mark for hint in hints for mark in getattr(hint, "__metadata__", ())}


def kind_of(hints, default):
    types = list(dict.fromkeys(one for hint in hints for one in alternatives(hint)))
    if DURATION in marks(hints):
        return "duration"
    if REPEATED in marks(hints):
        return "several"
    if types == [bool]:
        return "yes or no" if default is None else "switch"
    if types in ([int], [float]):
        return "whole number" if types == [int] else "number"
    if len(types) == 1 and typing.get_origin(types[0]) is typing.Literal:
        return list(typing.get_args(types[0]))
    if str in types and bool in types:
        return "column or none"
    return "number or word" if float in types else "text"


def flag(keyword, hints, default, text, heading="Options"):
    """`hints` has a type for each class that declares the option, as several methods may."""
    kind = kind_of(hints, default)
    # `for` is no name in Python.
    name = "--for" if (keyword, kind) == ("rows", "several") else flag_of(keyword)
    text += " Repeat it for several." if kind == "several" else ""
    is_required = default is inspect.Parameter.empty
    return Flag(
        name, keyword, kind, text, heading, None if is_required or default == () else default, is_required
    )


def of_parameters(function):
    hints = typing.get_type_hints(function, include_extras=True)
    helps = {one.arg_name: one.description for one in docstring_parser.parse(function.__doc__).params}
    return [
        flag(name, [hints[name]], parameter.default, " ".join(helps[name].split()))
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind != parameter.VAR_KEYWORD and NO_FLAG not in marks([hints[name]])
    ]


def of_classes(*groups):
    owners = defaultdict(list)
    for group in groups:
        for name, (field, hint) in declared(group).items():
            if NO_FLAG not in marks([hint]):
                owners[name].append((group, field, hint))
    return [merged(name, own) for name, own in owners.items()]


def merged(name, owners):
    """An option that several methods declare is one flag, whose help says what it is to each."""
    groups, fields, hints = zip(*owners, strict=True)
    if groups[0] not in METHODS.values():
        return flag(name, hints, fields[0].default, fields[0].metadata["help"], groups[0].heading)
    by_help = defaultdict(list)
    for group, field in zip(groups, fields, strict=True):
        by_help[field.metadata["help"]].append(group.name)
    texts = [
        text if len(names) > len(METHODS) - 3 else f"{', '.join(names)}: {text}"
        for text, names in by_help.items()
    ]
    return flag(name, hints, False if fields[0].default is False else None, " ".join(texts), "Fitting")


def of_command(command):
    flags = [*of_parameters(command.function), *of_classes(*command.function.option_groups)]
    if not command.is_table:
        flags = [
            dataclasses.replace(one, is_required=True) if one.keyword == command.output else one
            for one in flags
        ]
    flags += [PLAN] if command.can_plan else []
    flags += of_classes(RuntimeOptions, Display) if command.reads_data else of_classes(Display)
    # Every command accepts these, so that a script can pass the same to all.
    taken = {one.keyword for one in flags}
    idle = [one for one in of_classes(Seed, Output, RuntimeOptions) if one.keyword not in taken]
    return flags + [dataclasses.replace(one, heading=None) for one in idle]


def flags_json(by_command):
    """A flag that several commands share stands once, under the first one's name."""
    keys, lines, commands = {}, [], {}
    for name, flags in by_command.items():
        for one in flags:
            if repr(one) not in keys:
                keys[repr(one)] = key = (
                    f"{name}.{one.keyword}" if one.keyword in keys.values() else one.keyword
                )
                lines.append(f'  "{key}": {json.dumps(dataclasses.asdict(one), ensure_ascii=False)}')
        commands[name] = " ".join(keys[repr(one)] for one in flags)
    return '{"flags": {\n' + ",\n".join(lines) + '\n}, "commands": ' + json.dumps(commands, indent=2) + "}\n"


def table(flags):
    lines = ["| Option | Takes | Meaning |", "| --- | --- | --- |"]
    for one in flags:
        takes = (
            {"switch": "", "several": "text"}.get(one.kind, one.kind)
            if isinstance(one.kind, str)
            else ", ".join(one.kind)
        )
        default = f" By default {one.default}." if one.default else ""
        meaning = (one.help + default).replace("|", r"\|")
        lines.append(f"| `{one.name}` | {takes} | {meaning} |")
    return "\n".join(lines) + "\n"


def usage(command, flags):
    words = [one.keyword.upper() for one in flags[: command.arguments]]
    words += [f"{one.name} {one.keyword.upper()}" for one in flags[command.arguments :] if one.is_required]
    return f"```text\nsparsemc {' '.join([command.name, *words])}\n```\n"


def of_one_command(command, flags, shared):
    arguments = [dataclasses.replace(one, name=one.keyword.upper()) for one in flags[: command.arguments]]
    own = [one for one in flags[command.arguments :] if one.heading and one not in shared]
    headings = dict.fromkeys(one.heading for one in flags if one in shared)
    links = ", ".join(f"[{heading}](#{heading.lower().replace(' ', '-')})" for heading in headings)
    parts = f"## {command.name}\n", command.summary + "\n", usage(command, flags), table(arguments + own)
    return "\n".join([*parts, f"It also takes options under {links}.\n"])


def reference_page(by_command):
    shared = [one for one in by_command["fit"] if one.heading not in (None, "Options")]
    sections = [
        INTRODUCTION,
        *(of_one_command(command, by_command[command.name], shared) for command in COMMANDS),
    ]
    for heading in dict.fromkeys(one.heading for one in shared):
        sections.append(f"## {heading}\n\n" + table(one for one in shared if one.heading == heading))
    return "\n".join(sections)


def generated():
    by_command = {command.name: of_command(command) for command in COMMANDS}
    return {
        ROOT / "sparsemc/cli/flags.json": flags_json(by_command),
        ROOT / "docs/options.md": reference_page(by_command),
        ROOT / "docs/library.md": library_page(),
    }


def usual_kernels():
    """Return the kernels that `complete` needs for the sample, with their signatures, in order."""
    needed, load = [], KernelCache.load_overload

    def noting(cache, signature, context):
        name = f"{cache._py_func.__module__}:{cache._py_func.__name__}"
        needed.append(json.dumps([name, *map(described, signature)]))
        return load(cache, signature, context)

    KernelCache.load_overload = noting
    with tempfile.TemporaryDirectory() as folder, smc.runtime(threads=1):
        smc.complete(ROOT / "datasets" / "sample.csv", folder)
    return "[\n" + ",\n".join(needed) + "\n]\n"


if __name__ == "__main__":
    (ROOT / "sparsemc/kernels/usual.json").write_text(usual_kernels())
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
