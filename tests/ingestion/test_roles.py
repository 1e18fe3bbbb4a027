"""Which column is which. The logs are generated, in the schemas that public sets and real exports have."""

import logging
import re
import shlex

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import sparsemc as smc
from sparsemc.ingestion.reading import Reading
from sparsemc.ingestion.sources import Inputs
from tests.samples import cells

LINES, START = 400, 1_700_000_000


def columns():
    """Return a column of each kind that logs have."""
    random = np.random.default_rng(0)
    user, item, line = random.integers(1, 40, LINES), random.integers(100, 130, LINES), np.arange(LINES)
    seconds = START + 3000 * line + random.integers(3000, size=LINES)
    moments = pd.to_datetime(seconds, unit="s")
    event = random.choice(["view", "cart", "purchase"], LINES, p=[0.7, 0.2, 0.1])
    return {
        "user": user,
        "user_text": [f"A{k}X" for k in user],
        "user_or_na": np.where(line % 3, "NA", user),
        "friend": random.integers(1, 40, LINES),
        "age": 18 + user * 7 % 50,
        "item": item,
        "item_text": [f"B0{k}" for k in item],
        "long_item": 310_000_000 + item,
        "title": [f"Thing {k} of March 1999" for k in item],
        "maker": [f"m{k % 6}" for k in item],
        "price": item * 1.25,
        "category": item % 7,
        "session": 9000 + line // 4,
        "line": line,
        "stars": random.integers(1, 6, LINES),
        "few": random.integers(1, 4, LINES),
        "bit": random.integers(2, size=LINES),
        "big": random.integers(1000, 900_000, LINES),
        "real": random.random(LINES).round(3),
        "zero": 0 * line,
        "epoch": seconds,
        "millis": 1000 * seconds,
        "iso": moments.strftime("%Y-%m-%dT%H:%M:%S.123Z"),
        "day": moments.strftime("%Y-%m-%d"),
        "later_day": (moments + pd.Timedelta(days=9)).strftime("%Y-%m-%d"),
        "odd_day": moments.strftime("%m %d, %Y"),
        "twitter": moments.strftime("%a %b %d %H:%M:%S +0000 %Y"),
        "pseudo": [f"{k}1435.86620{k}" for k in user],
        "event": event,
        "if_bought": np.where(event == "purchase", line.astype(str), ""),
        "words": random.choice(["so so", "fine", "awful"], LINES),
    }


def write(path, schema):
    """`schema` is like "UserID:user ItemID:item", or only the kinds for a file without a header."""
    names, _, kinds = zip(*(column.rpartition(":") for column in schema.split()), strict=True)
    log = pd.DataFrame(dict(enumerate(map(columns().get, kinds))))
    log.to_csv(path, header=list(names) if any(names) else False, index=False)
    return path


def roles_of(path, **options):
    """Return the positions from 1 of the row, col, value, time and event, with - for none."""
    positions = next(Inputs(path, Reading(**options)).batches()).roles.positions
    return "".join(str(positions[role] + 1) if role in positions else "-" for role in ROLES)


ROLES = ("row", "col", "value", "time", "event")
READ = {
    "Retailrocket": (
        "timestamp:millis visitorid:user event:event itemid:item transactionid:if_bought",
        "24-13",
    ),
    "REES46": (
        "event_time:iso event_type:event product_id:item category_id:category brand:maker price:price user_id:user "
        "user_session:session",
        "73-12",
    ),
    "Taobao": ("user item category event epoch", "12-54"),
    "Yoochoose clicks": ("session iso long_item zero", "13-2-"),
    "Online Retail": (
        "InvoiceNo:session StockCode:item_text Description:title Quantity:few InvoiceDate:iso UnitPrice:price "
        "CustomerID:user",
        "7245-",
    ),
    "Amazon reviews, 2014": (
        "overall:stars reviewTime:odd_day reviewerID:user_text asin:item_text reviewerName:user unixReviewTime:epoch",
        "3416-",
    ),
    "Amazon reviews, 2023": (
        "rating:stars title:words asin:big parent_asin:item_text user_id:user_text timestamp:millis helpful_vote:few",
        "5316-",
    ),
    "Amazon US reviews": (
        "customer_id:user review_id:line product_id:item_text product_parent:big product_title:title "
        "star_rating:stars helpful_votes:few total_votes:few review_date:day",
        "1369-",
    ),
    "Yelp": (
        "review_id:line user_id:user_text business_id:item_text stars:stars useful:few funny:bit date:iso",
        "2347-",
    ),
    "H&M": ("t_dat:day customer_id:user_text article_id:item price:price sales_channel_id:bit", "23-1-"),
    "OTTO": ("session:session aid:item ts:millis type:event", "12-34"),
    "Book-Crossing": ("User-ID:user ISBN:item_text Book-Rating:stars", "123--"),
    "Last.fm 360K": ("user_text item_text title few", "124--"),
    "RecBole": ("user_id:token:user item_id:token:item rating:float:stars timestamp:float:epoch", "1234-"),
    "a price beside events": ("user_id:user item_id:item event:event price:price timestamp:epoch", "12-53"),
    "a quantity beside events": ("user:user item:item action:event quantity:few", "124-3"),
    "a rating beside events": ("user:user item:item action:event rating:stars", "124--"),
    "what an item or a user fixes": ("user:user item:item kg:price years:age avg_rating:price", "12---"),
    "the only number left": ("user:user item:item note:words minutes_spent:real", "124--"),
    "a session, where there is no person": ("order_id:session product_id:item", "12---"),
    "a person before a session": ("session_id:session item_id:item username:user_text", "32---"),
    "an id under an unknown name": ("review_id:line user_id:user city:age gmap_id:item", "24---"),
    "who follows whom": ("from_user_id:user to_user_id:friend", "12---"),
    "a time first": ("epoch user_text item_text", "23-1-"),
    "a time first, among numbers": ("epoch user item", "23-1-"),
    "ids of nine digits": ("user long_item stars", "123--"),
    "a day and its timestamp": ("date:day user:user item:item ts:epoch", "23-4-"),
    "Google Analytics 4": (
        "event_timestamp:millis event_name:event user_pseudo_id:pseudo item_id:item item_name:title price:price",
        "34-12",
    ),
    "a date of the user's": ("user:user item:item signup_date:day", "12---"),
    "a number of items, which is no id": ("user:user n_items:few shop_id:maker rating:stars", "134--"),
    "titles with dates in them": ("user title stars", "123--"),
}


@pytest.mark.parametrize("log", READ)
def test_what_a_file_shows_beyond_doubt_is_read(tmp_path, log):
    schema, expected = READ[log]
    assert roles_of(write(tmp_path / "log.csv", schema)) == expected


# Each with one of the readings that the stop must offer.
STOPPED = {
    "Instacart": ("order_id:session product_id:item add_to_cart_order:few reordered:bit", "--no-value"),
    "Yoochoose buys": ("session iso long_item big few", "--value 5"),
    "Gowalla": ("user iso real real item", "--col 5 --no-value"),
    "Last.fm 1K": ("user_id:user_text timestamp:iso artist_id:maker track_id:item_text", "--col track_id"),
    "two unknown names beside a user": ("user:user shelf:few shop:maker rating:stars", "--col shop"),
    "Foursquare": ("user item_text category price real twitter", "--no-value"),
    "dunnhumby": (
        "household_key:user BASKET_ID:session PRODUCT_ID:item QUANTITY:few SALES_VALUE:real TRANS_TIME:big",
        "--value QUANTITY",
    ),
    "Tmall": ("use_ID:user sel_ID:maker ite_ID:item time:day", "--row use_ID --col ite_ID"),
    "LFM-1b": ("user friend item big epoch", "--row 1 --col 4 --no-value"),
    "names in German": (
        "Belegnr:session Kundennr:user Artikelnr:item Menge:few",
        "--row Kundennr --col Artikelnr --value Menge",
    ),
    "a duration, which is no time": ("user:user video:item watch_time:big", "--value watch_time"),
    "lines' numbers without a header": ("line user_text item_text stars", "--row 2 --col 3 --value 4"),
    "several counts": ("user:user item:item views:stars clicks:few", "--value clicks"),
    "several unknown numbers": ("user:user item:item a:real b:few", "--value a"),
    "a small time without a header": ("user item stars line", "--value 3 --time 4"),
    "several times": ("user:user item:item order_date:day ship_date:later_day", "--time order_date"),
    "a price that varies": ("store:user product:item price:real", "--value price"),
    "text where a value might be": ("user item words", "--no-value"),
    "events or values": ("user:user item:item event:event value:real", "--no-value"),
    "days as the columns": ("station:user day:day level:real", "--col day --value level"),
    "a table with blanks": ("name:line height:real weight:real girth:real span:real", "--wide"),
}


@pytest.mark.parametrize("log", STOPPED)
def test_doubt_is_a_stop_and_each_advice_gets_past_it(cli, tmp_path, log):
    schema, wanted = STOPPED[log]
    path = write(tmp_path / "log.csv", schema)
    stopped = cli("ingest", path, "--store", "store")
    lines, readings = stopped.err.split("Pass one of these:\n")
    assert (stopped.status, wanted in map(str.strip, readings.splitlines())) == (2, True), stopped.err
    assert repr(path.read_text().splitlines()[1].split(",")[0]) in lines
    for number, reading in enumerate(readings.splitlines()):
        ran = cli("ingest", path, "--store", f"store-{number}", *shlex.split(reading))
        assert "Pass one of these" not in ran.err
        assert ran.status == 0 or reading.strip() != wanted, ran.err


def test_a_missing_id_is_a_bad_line_and_the_stop_names_the_session(cli, tmp_path):
    path = write(
        tmp_path / "log.csv", "session_id:session user_id:user_or_na item_id:item timeframe:big eventdate:day"
    )
    stopped = cli("ingest", path, "--store", "store")
    assert re.search("line 3: the row id is missing.*--on-bad-lines skip.*--row session_id", stopped.err)
    found = cli("ingest", path, "--store", "store", "--row", "session_id", "--json").json
    assert (found["rows"], found["kind"]) == (100, "events")
    assert "NA" not in smc.ingest(path, on_bad_lines="skip").row_ids.to_list()


def test_unused_columns_are_named(tmp_path, caplog):
    with caplog.at_level(logging.INFO):
        smc.ingest(write(tmp_path / "log.csv", READ["Online Retail"][0]))
    assert "time = InvoiceDate; unused: InvoiceNo, Description, UnitPrice." in caplog.text


def test_sides_that_look_swapped_get_a_notice(tmp_path, caplog):
    smc.ingest(write(tmp_path / "log.csv", "maker line stars"))
    assert "pass `row=2, col=1`" in caplog.text


def test_a_log_sorted_by_its_values_keeps_them(tmp_path):
    log = pd.DataFrame({name: columns()[name] for name in ("user", "item", "bit")}).sort_values("bit")
    log.to_csv(tmp_path / "log.csv", header=False, index=False)
    assert roles_of(tmp_path / "log.csv") == "123--"


SALES = pd.DataFrame({"store": list("aabc"), "brand": list("xyxz"), "n": [1, 2, 3, 4]})
SALES_CELLS = {("a", "x"): 1, ("a", "y"): 2, ("b", "x"): 3, ("c", "z"): 4}


@pytest.mark.parametrize("form", ["parquet", "feather", "dask"])
def test_a_saved_index_stands_where_it_did_in_the_frame(tmp_path, form):
    sizes = SALES.loc[SALES.index.repeat(SALES.n)].groupby(["store", "brand"]).size().to_frame("size")
    if form == "dask":
        source = dd.from_pandas(sizes.reset_index("brand"), npartitions=2)
    else:
        getattr(sizes, f"to_{form}")(source := tmp_path / "sizes")
    assert cells(smc.ingest(source)) == SALES_CELLS


def test_the_first_parts_names_hold_for_all_parts_and_appends(tmp_path):
    SALES[:2].to_csv(tmp_path / "1.csv", index=False)
    SALES[2:3][["brand", "store", "n"]].assign(value=9.5).to_parquet(tmp_path / "2.parquet")
    smc.ingest([tmp_path / "1.csv", tmp_path / "2.parquet"], tmp_path / "store")
    assert cells(smc.ingest(SALES[3:][["n", "brand", "store"]], tmp_path / "store")) == SALES_CELLS


def test_a_home_remembers_its_columns(site):
    site.write("1.csv", SALES[:2].assign(cost=[0.5, 2.5]))
    site.night(row="brand", col="store", value="cost")
    site.write("2.csv", SALES[2:].assign(cost=1.5))
    site.night()
    assert site.cells() == {("x", "a"): 0.5, ("y", "a"): 2.5, ("x", "b"): 1.5, ("z", "c"): 1.5}


def test_a_partition_is_the_row_where_the_files_have_one_id(tmp_path):
    SALES.rename(columns={"store": "store_id"}).to_parquet(tmp_path / "sales", partition_cols=["store_id"])
    assert cells(smc.ingest(tmp_path / "sales")) == SALES_CELLS
    SALES.rename(columns={"n": "units"}).to_parquet(tmp_path / "units", partition_cols=["store"])
    with pytest.raises(smc.InputError, match="`row='store', col='brand', value='units'`"):
        smc.ingest(tmp_path / "units")


def test_a_folder_above_a_log_is_never_its_value(tmp_path):
    (folder := tmp_path / "run=5" / "year=2024").mkdir(parents=True)
    assert roles_of(write(folder / "log.csv", "user:user item:item")) == "12---"


def test_a_last_name_may_stand_for_many_fields(tmp_path):
    (tmp_path / "log.csv").write_text("user_id,item_id,timestamp,features\n" + "1,2,77.0,0.1,0.2,0.3\n" * 2)
    assert roles_of(tmp_path / "log.csv", value=False) == "12-3-"


def test_a_sum_of_clicks_adds_up(tmp_path):
    assert (
        smc.ingest(write(tmp_path / "log.csv", "id_student:user id_site:item sum_click:few")).kind == "counts"
    )


def test_cells_that_hold_lists_are_no_ids(tmp_path):
    (tmp_path / "log.tsv").write_text("U1\tN1 N2 N3 N4 N5\nU2\tN1 N6 N7 N8 N9 N10\n")
    with pytest.raises(smc.InputError, match="column 2 holds lists of ids"):
        smc.ingest(tmp_path / "log.tsv")
