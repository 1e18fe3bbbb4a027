import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest

import sparsemc as smc
from tests.samples import REPOSITORY


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def in_a_clone(cli, tmp_path):
    shutil.copytree(REPOSITORY / "datasets", tmp_path / "datasets")


def is_printed(shown, printed):
    """Its words must be as shown, and its numbers near, since other processors round otherwise."""
    words = [
        re.escape(part).replace(r"\.\.\.", ".*") for part in re.split(r"-?\d+\.?\d*", " ".join(shown.split()))
    ]
    wanted = [float(number) for number in re.findall(r"-?\d+\.?\d*", shown)]
    for line in printed.splitlines():
        match = re.fullmatch(r"(-?\d+\.?\d*)".join(words), " ".join(line.split()))
        if match and list(map(float, match.groups())) == pytest.approx(wanted, rel=0.1):
            return True
    return False


def check_shown(shown, printed):
    for line in shown.splitlines():
        assert line == "..." or is_printed(line, printed), (line, printed)


def test_what_a_page_shows_is_held_to_what_is_printed():
    assert is_printed("ndcg  0.20 (baseline 0.06)", "rows 5\nndcg 0.21 (baseline 0.06)")
    assert not is_printed("ndcg 0.20", "ndcg 0.25")
    assert not is_printed("c7,1,kettle", "c7,1,teapot")


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/ratings.md"])
def test_a_pages_commands_print_what_it_shows(cli, page):
    for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks(page, "console"))):
        program, *arguments = shlex.split(command)
        if program == "sparsemc":
            ran = cli(*arguments)
            assert ran.status == (3 if "Error:" in shown else 0), ran.err
            check_shown(shown, ran.out + ran.err)
        else:
            check_shown(
                shown, subprocess.run(command, shell=True, check=True, capture_output=True, text=True).stdout
            )
    exec("\n".join(blocks(page, "python")), {})


def test_the_features_page_runs(cli):
    commands = blocks("docs/features.md", "sh")[0].splitlines()
    assert [cli(*shlex.split(line)[1:]).status for line in commands] == [0, 0]


def test_samples_replace_no_other_file(cli, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/shop.csv").write_text("my own")
    assert "is left alone" in cli("samples", "mine").err
    assert [path.read_text() for path in (tmp_path / "mine").iterdir()] == ["my own"]


def test_every_page_is_in_the_readme():
    readme = (REPOSITORY / "README.md").read_text()
    assert [
        page.name for page in REPOSITORY.glob("docs/*.md") if f"](docs/{page.name}) |" not in readme
    ] == []


def test_the_python_page_runs():
    names = {}
    exec("\n".join(blocks("docs/python.md", "python")), names)
    assert names["top"].converged
    assert names["newcomer"].row_ids.to_list() == ["ann"]


def test_the_tables_page_runs(capsys):
    names = {}
    exec("\n".join(blocks("docs/tables.md", "python")), names)
    check_shown("".join(blocks("docs/tables.md", "text")), capsys.readouterr().out)
    assert names["low"].income.min() > 0
    assert names["filled"].dtypes.equals(names["people"].dtypes)


def test_the_papers_page_does_as_it_says(capsys):
    names = {}
    exec("\n".join(blocks("docs/paper.md", "python")), names)
    (vanilla, debiased), dense = names["errors"], names["debiased"].to_dense()
    weights = np.outer(*names["pattern"].weights)
    check_shown(blocks("docs/paper.md", "text")[0], printed := capsys.readouterr().out)
    assert printed.split()[-2:] == ["True", "True"]
    assert debiased.weighted_error < vanilla.weighted_error / 2
    assert debiased.error == pytest.approx(np.linalg.norm(weights * (dense - names["truth"])), rel=1e-5)
    assert np.array_equal(dense[7], names["debiased"].predict(7, range(300)))
    with pytest.raises(smc.InputError, match="and the model 300 × 300"):
        smc.evaluate(names["debiased"], truth=np.ones((5, 5)))


def test_the_serving_page_runs():
    names = {}
    exec("\n".join(blocks("docs/serving.md", "python")), names)
    assert names["model"].col_features.names == ["department", "style", "price"]


def test_the_examples_of_choosing_a_method_do_as_they_say(capsys):
    exec("\n".join(blocks("docs/choosing.md", "python")), {})
    printed = capsys.readouterr().out.splitlines()
    assert (float(printed[0]) < 0.5, float(printed[-2]) > 0.95, float(printed[-1]) < 0.001) == (
        True,
        True,
        True,
    )


def test_the_scheduled_commands_run(cli, tmp_path):
    commands = re.findall(r'sparsemc (nightly /data[^>"\n]+)', (REPOSITORY / "docs/nightly.md").read_text())
    (tmp_path / "logs").mkdir()
    for day, command in enumerate(commands):
        (tmp_path / f"logs/{day}.csv").write_text(f"user,item\nu{day},i\n")
        assert cli(*shlex.split(command.replace("/data/", ""))).json["run"] == day + 1
    assert len(commands) == 2


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_shell_completion_and_the_version(cli, shell):
    assert all(word in cli("completion", shell).out for word in ("nightly", "on-bad-lines"))
    assert cli("--version").out.strip() == smc.__version__


def test_links_lead_somewhere():
    for page in (*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            assert not anchor or anchor in [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
            ]
