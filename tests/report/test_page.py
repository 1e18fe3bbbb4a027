import os
import re
import shutil
import subprocess

import pytest

import sparsemc as smc
from tests.nights import QUICK, Site, ratings
from tests.samples import kinds, products, shop

HOSTILE = "<script>document.title='run'</script><img src=x onerror=\"document.title='run'\">"
# It reports on the page from outside, as the page's own policy allows no script.
FRAME = """<iframe src="report.html" width="{width}" height="600"></iframe><script>onload = () => {{
const page = frames[0].document, images = [...page.images];
document.body.textContent = JSON.stringify([page.title, page.scripts.length, images.length,
  images.every(image => image.naturalWidth > 0), page.documentElement.scrollWidth <= {width}])
  + page.body.innerText }}</script>"""


def in_chromium(report, folder, width=1000):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    shutil.copy(report, folder / "report.html")
    (folder / "frame.html").write_text(FRAME.format(width=width))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    return subprocess.run(
        [*command, (folder / "frame.html").as_uri()], capture_output=True, text=True, timeout=90
    ).stdout


def test_the_page_of_complete_stands_alone_and_escapes_ids(tmp_path):
    log = ratings(200, 30)
    summary = smc.complete(log.assign(item=HOSTILE + log.item), tmp_path / "out")
    assert not re.search(r'(src|href)="(?!data:)', (tmp_path / "out/report.html").read_text())
    shown = in_chromium(tmp_path / "out/report.html", tmp_path, width=380)
    assert '["sparsemc report",0,7,true,true]' in shown
    assert "&lt;script&gt;document.title" in shown
    assert "predicts values better than row and column averages" in shown
    assert f"RMSE is {summary.validation.rmse:.4g}" in shown


@pytest.mark.parametrize("width", [380, 1200])
def test_the_page_starts_with_what_the_lists_are_worth_under_their_titles(tmp_path, width):
    titles = products().assign(title=HOSTILE + products()["product"].str.upper())
    customers = kinds(sorted(set(shop().customer)), 2, "<i>region")
    summary = smc.complete(shop(), tmp_path / "out", col_features=titles, row_features=customers)
    shown, held = in_chromium(tmp_path / "out/report.html", tmp_path, width), summary.validation
    assert re.search(r'\["sparsemc report",0,\d,true,true\]', shown)
    first = summary.examples[0]
    sections = [
        f"better than recent popularity ({held.ndcg / held.recent_ndcg:.1f} times its score)",
        f"{first.row} {first.entries} entr",
        "because of &lt;script&gt;",
        f"hold {summary.catalogue.listed} of the 320 columns",
        "kind: &lt;i&gt;region",
        "The spectrum",
    ]
    assert sorted(sections, key=shown.index) == sections
    assert first.listed[0].col.upper() in shown
    lists = smc.load(tmp_path / "out").recommend(first.row, top=5)
    assert [line.col for line in first.listed] == lists["col"].to_pylist()


def test_each_night_has_a_page(tmp_path):
    site, log = Site(tmp_path), ratings()
    site.write("0.csv", log[:14000])
    site.night(**QUICK)
    site.write("<b>.csv", log[14000:15000].assign(rating=100))
    with pytest.raises(smc.RefusedError) as refusal:
        site.night()
    shown = in_chromium(refusal.value.result["report"], tmp_path)
    assert "Refused. Run 1 is still the current model." in shown
    assert "&lt;b&gt;.csv: Its values seem to be on another scale" in shown
    site.write("1.csv", log[14000:15000])
    shown = in_chromium(site.night().report, tmp_path)
    assert '["sparsemc report, run 3",0,11,true,true]' in shown
    assert "of the listed columns are new since the last run" in shown
