import dataclasses
import math
import pickle
import re
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.cli.commands import COMMANDS
from sparsemc.cli.flags import flags_of
from sparsemc.fingerprints import fingerprint
from sparsemc.methods import METHODS
from sparsemc.model.estimate import Folding
from sparsemc.nights.options import NightlyOptions
from tests.nights import QUICK, ratings
from tests.samples import REPOSITORY, dense, plant
from tools.write_reference import generated


@pytest.fixture(scope="module")
def model():
    return smc.fit(ratings(80, 30), **QUICK)


def test_the_flags_and_the_reference_follow_the_declarations():
    for path, text in generated().items():
        assert path.read_text(encoding="utf-8") == text, "Run `make reference`."


def test_every_option_of_a_method_has_a_flag():
    options = {field.name for method in METHODS.values() for field in dataclasses.fields(method)}
    unspellable = {"weights", "types", "blend", "informed", "drift", "mean_gain", "members"}
    assert options - {flag.keyword for flag in flags_of("fit")} == unspellable


def test_every_flag_that_a_message_names_exists():
    flags = {flag.name for command in COMMANDS for flag in flags_of(command.name)} | {"--help"}
    source = "".join(
        path.read_text() for path in (REPOSITORY / "sparsemc").rglob("*.py") if "report" not in path.parts
    )
    named = {name.replace("--no-", "--") for name in re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z]\b", source)}
    assert len(named) > 30
    assert named - flags <= {"--flag", "--no"}


@pytest.mark.parametrize(("method", "text", "value"), [("ranking", "soft", "soft"), ("onebit", "2.5", 2.5)])
def test_one_flag_has_each_methods_type(cli, method, text, value):
    ratings(80, 30).to_csv("log.csv", index=False)
    options = "--method", method, "--threshold", text, "--rank", 2, "--max-iter", 5
    assert cli("fit", "log.csv", "--model", "model", *options).status == 0
    assert smc.load("model").options["threshold"] == value


def test_a_message_names_a_flag_to_the_command_and_a_keyword_to_python(cli):
    ratings(80, 30).to_csv("log.csv", index=False)
    assert "--max-iter must be" in cli("fit", "log.csv", "--model", "model", "--max-iter", 0).err
    with pytest.raises(smc.InputError, match="`max_iter` must be"):
        smc.fit("log.csv", max_iter=0)


@pytest.mark.parametrize(("wrong", "nearest"), [("k", "top"), ("exclude", "deny"), ("alow", "allow")])
def test_a_wrong_keyword_is_refused_with_the_nearest(model, wrong, nearest):
    for call in (model.recommend, lambda rows, **options: smc.recommend(model, rows=rows, **options)):
        with pytest.raises(smc.InputError, match=f"no option `{wrong}`. The nearest is `{nearest}`"):
            call(["u7"], **{wrong: 3})


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_no_job_ignores_a_keyword(command):
    with pytest.raises(smc.InputError, match="no option `colour`"):
        command.function(colour="red")


def test_ids_to_deny_may_be_a_list_a_file_or_a_frame(model, tmp_path):
    first, *rest = model.recommend(["u7"], top=4)["col"].to_pylist()
    (tmp_path / "deny.txt").write_text(f"{first}\n")
    for deny in (
        [first],
        first,
        str(tmp_path / "deny.txt"),
        tmp_path / "deny.txt",
        pd.DataFrame({"item": [first]}),
    ):
        assert model.recommend(["u7"], top=3, deny=deny)["col"].to_pylist() == rest


def test_a_model_can_be_sent_to_another_process(model):
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(dense(copy), dense(model))
    assert copy.recommend(top=3).equals(model.recommend(top=3))


def test_an_imputer_without_a_seed_fills_in():
    problem = plant(60, 20, rank=1, density=0.7)
    filled = smc.Imputer(rank=1, seed=None).fit_transform(problem.observed)
    assert np.corrcoef(filled[~problem.mask], problem.truth[~problem.mask])[0, 1] > 0.95


def test_a_fingerprint_ignores_a_new_option_and_a_new_name():
    before = dataclasses.make_dataclass("Before", [("top", int, 10)])
    after = dataclasses.make_dataclass("After", [("fresh", bool, False), ("top", int, 10)])
    assert fingerprint(before(top=5)) == fingerprint(after(top=np.int64(5)))
    assert len({fingerprint(one) for one in (after(), after(top=5), after(fresh=True))}) == 3


def test_text_is_no_switch(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(smc.InputError, match="`overwrite` must be True or False, not 'no'"):
        model.save(tmp_path / "model", overwrite="no")
    with pytest.raises(smc.InputError, match="`force` must be True or False"):
        smc.nightly(tmp_path / "logs", tmp_path / "home", force="false")
    model.save(tmp_path / "model", overwrite=np.True_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sep": 5}, "`sep` must be text"),
        ({"rank": "3"}, "not '3'"),
        ({"method": ["als"]}, "`method` must be one of"),
        ({"method": "ranking", "half_life": "a week"}, "length of time like"),
        ({"threads": 2}, r"sparsemc.runtime\(threads="),
    ],
)
def test_a_misplaced_option_is_explained(options, message):
    with pytest.raises(smc.InputError, match=message):
        smc.fit(ratings(80, 30), **options)


def test_a_row_id_given_as_the_row_column_is_not_ignored(model):
    with pytest.raises(smc.InputError, match="Choose rows with `rows`"):
        smc.recommend(model, row="u7")


def test_a_model_without_a_rule_folds_no_row_in(model):
    bare = dataclasses.replace(model, estimate=dataclasses.replace(model.estimate, folding=Folding()))
    with pytest.raises(smc.InputError, match="no rule for new rows"):
        bare.fold_in(ratings(80, 30))


@pytest.mark.parametrize(
    ("given", "seconds"), [("inf", math.inf), ("30d", 30 * 86400), (timedelta(hours=2), 7200)]
)
def test_python_takes_a_length_of_time_as_the_command_does(given, seconds):
    assert NightlyOptions(window=given).window == seconds
    with pytest.raises(smc.InputError, match="`window` must be a length of time like"):
        NightlyOptions(window="a month")
