"""The commands. Each is a function of the library, which is imported only when the command is named."""

import functools
import inspect
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sparsemc as smc
from sparsemc.cli import results, start_up
from sparsemc.cli.display import Display, reporting
from sparsemc.cli.flags import flags_of, keywords_given
from sparsemc.execution.progress_lines import say
from sparsemc.options import keywords_of


@dataclass(frozen=True)
class Command:
    """The function's first `arguments` parameters are positional, and its others are flags.

    Attributes:
        output: The parameter that names what it writes. It is required, unless the result `is_table`.
        for_people: Makes the result into what is printed without --json.
    """

    name: str
    function_path: str
    summary: str
    arguments: int = 1
    output: str = ""
    is_table: bool = False
    can_plan: bool = False
    reads_data: bool = True
    for_people: Callable[[Any], Any] = dict

    @functools.cached_property
    def function(self) -> Any:
        return pkgutil.resolve_name(f"sparsemc.api.{self.function_path}")

    def as_function(self) -> Callable[..., None]:
        """Return a function with the signature from which Cyclopts makes the command."""
        flags = flags_of(self.name)

        def command(*arguments: Any, **parsed: Any) -> None:
            positional = {flag.keyword: argument for flag, argument in zip(flags, arguments, strict=False)}
            self._run(keywords_given(flags, positional | parsed))

        parameters = [flag.positional() for flag in flags[: self.arguments]]
        parameters += [one for flag in flags[self.arguments :] for one in flag.parameters()]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    def _run(self, given: dict[str, Any]) -> None:
        from sparsemc.execution.runtime import RuntimeOptions

        start_up.keep_arrow_from_pandas()
        display, output = Display.among(given), given.get(self.output)
        keywords = _taken_by(self.function, given)
        start_up.after_imports()
        if keywords.get("on_bad_lines") == "skip" and output:
            keywords.setdefault("bad_lines", f"{output.rstrip('/')}.bad-lines")
        prints_table = self.is_table and not output
        if prints_table and not display.json:
            keywords["out"] = sys.stdout.buffer
        try:
            with reporting(display.quiet, prints_table), smc.runtime(**RuntimeOptions.among(given).given()):
                is_plan = given.get("plan", False)
                result: Any = self._plan(given) if is_plan else self.function(**keywords)
                result = result.summary() if isinstance(result, smc.Matrix) else result
        except smc.RefusedError as refusal:
            self._show(refusal.result, display, self.for_people)
            raise
        if is_plan:
            self._show(result, display, results.with_sizes)
        elif self.name == "complete":
            self._show(result, display, lambda summary: self.for_people(summary) | {"results": output})
        elif not prints_table:
            self._show(result, display, self.for_people)
        elif display.json:
            results.show({"lines": len(result), "table": result.to_pylist()}, as_json=True)

    def _plan(self, given: dict[str, Any]) -> Any:
        options = dict(given)
        data = options.pop(flags_of(self.name)[0].keyword)
        return smc.plan(data, **_taken_by(smc.plan, options))

    def _show(self, result: Any, display: Display, for_people: Callable[[Any], Any]) -> None:
        for warning in result.get("warnings", ()) if display.quiet else ():  # so that cron mails them
            say(f"Warning: {warning}")
        results.show(result if display.json else for_people(result), display.json)


def _taken_by(function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    return {keyword: given[keyword] for keyword in given.keys() & keywords_of(function)}


COMMANDS = (
    Command(
        "complete",
        "complete:complete",
        "The main job: ingest, diagnose, validate, fit, and write the results.",
        output="out",
        can_plan=True,
        for_people=results.brief,
    ),
    Command("ingest", "inputs:ingest", "Create a store, or append to one.", output="store"),
    Command(
        "diagnose", "diagnose:diagnose", "Measure how unevenly the entries are sampled, and what that allows."
    ),
    Command("fit", "fit:fit_and_save", "Fit a model and save it.", output="model", can_plan=True),
    Command("predict", "predict:predict", "Predict the value of each pair of ids.", 2, "out", is_table=True),
    Command(
        "recommend", "recommend:recommend", "List each row's best unseen columns.", 1, "out", is_table=True
    ),
    Command("similar", "recommend:similar", "List the columns most like a column.", 1, "out", is_table=True),
    Command("evaluate", "evaluate:evaluate", "Measure a model on test entries, beside baselines.", 2),
    Command(
        "split", "split:write_split", "Split entries into a file to train on and one to test on.", 1, "train"
    ),
    Command("export", "export:export", "Write a model's factors with their ids, as Parquet.", output="out"),
    Command(
        "nightly",
        "nightly:nightly",
        "Take in what is new, refit, and publish if the gate agrees. A refusal is exit status 3.",
        output="home",
        for_people=results.night,
    ),
    Command(
        "history",
        "nightly:history",
        "List a home's runs, and the files set aside.",
        reads_data=False,
        for_people=results.runs,
    ),
    Command("rollback", "nightly:rollback", "Make an earlier run current again."),
    Command("verify", "upkeep:verify", "Read all of a store, model or home. Damage is exit status 4."),
    Command(
        "prune",
        "upkeep:prune",
        "Remove what crashed writers left, and blocks that appends have replaced.",
        reads_data=False,
    ),
    Command("samples", "samples:samples", "Write the tutorial's sample data in a folder.", reads_data=False),
    Command("synth", "synth:synth", "Write a planted low-rank log of any size.", 0, "out"),
)
