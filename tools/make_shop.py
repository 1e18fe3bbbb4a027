"""Write half a year of a made-up shop's events, its catalogue and its lists of best-sellers, in datasets/.

Each customer has a few favourite departments and a favourite style. Products go in and out of fashion, a purchase
leads to its companion, and supplies are bought again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

# In each department, a product leads to the next, and the last is a supply.
DEPARTMENTS = {
    "coffee": ["espresso maker", "coffee grinder", "milk jug", "cup set", "coffee beans"],
    "tea": ["kettle", "teapot", "strainer", "tea caddy", "loose tea"],
    "baking": ["mixing bowl", "whisk", "cake tin", "cooling rack", "baking paper"],
    "garden": ["planter", "trowel", "watering can", "pruning shears", "seed mix"],
    "camping": ["tent", "sleeping bag", "camp stove", "lantern", "gas cartridge"],
    "cycling": ["helmet", "bike lock", "pannier", "tyre pump", "inner tube"],
    "drawing": ["easel", "brush set", "palette", "pencil case", "sketch pad"],
    "desk": ["desk lamp", "fountain pen", "ink well", "letter tray", "notebook"],
    "dog": ["dog bed", "collar", "lead", "water bowl", "dog treats"],
    "bath": ["bathrobe", "towel", "bath mat", "soap dish", "soap"],
}
STYLES = ["Classic", "Compact", "Deluxe", "Everyday", "Nordic", "Rustic"]
CUSTOMERS, DAYS, START = 1200, 180, pd.Timestamp("2024-01-01")
PRODUCTS = pd.DataFrame(
    [
        (f"{style} {thing}", department, style, place)
        for department, things in enumerate(DEPARTMENTS.values())
        for style in STYLES
        for place, thing in enumerate(things)
    ],
    columns=["name", "department", "style", "place"],
)


def events_of(random, appeal, peaks):
    """Yield one customer's days, products and types of event."""
    departments = random.dirichlet(np.full(len(DEPARTMENTS), 0.08)) + 0.003
    liking = (
        appeal * departments[PRODUCTS.department] * np.where(PRODUCTS["style"] == random.choice(STYLES), 6, 1)
    )
    bought = []
    for day in np.sort(random.uniform(0, DAYS, 1 + int(random.lognormal(0.8, 0.7)))):
        odds = (liking * (0.3 + np.exp(-(((day - peaks) / 25) ** 2)))).to_numpy(copy=True)
        for earlier in bought:
            is_supply = PRODUCTS.place[earlier] == 4
            odds[earlier] *= 6 if is_supply else 0.05
            odds[earlier + (not is_supply)] *= 8
        for product in random.choice(len(odds), 1 + random.poisson(1.5), replace=False, p=odds / odds.sum()):
            day += random.exponential(0.002)
            yield day, product, "view"
            if random.random() < 0.35:
                yield day + 0.001, product, "cart"
                if random.random() < 0.7:
                    bought.append(product)
                    yield day + 0.002, product, "purchase"
                    if random.random() < 0.04 and day + 7 < DAYS:
                        yield day + 7, product, "return"


def catalogue(random):
    """It has a new range too, which nobody has seen yet."""
    new = PRODUCTS[(PRODUCTS["style"] == STYLES[0]) & (PRODUCTS.place < 2)]
    new = new.assign(name=new.name.str.replace(STYLES[0], "Nordic mini"), style="Nordic")
    products = pd.concat([PRODUCTS, new], ignore_index=True)
    prices = np.array([60, 25, 15, 12, 6])[products.place] * random.lognormal(0, 0.3, len(products))
    departments = np.array(list(DEPARTMENTS))[products.department]
    return pd.DataFrame(
        {
            "product": products.name,
            "department": departments,
            "style": products["style"],
            "price": prices.round() - 0.01,
        }
    ).round(2)


def best_sellers(log):
    """What the shop shows from June on: the best-sellers of the department that a customer last looked at."""
    past = log[log.time < "2024-06-01"].merge(PRODUCTS, left_on="product", right_on="name")
    sales = (
        past[past.event == "purchase"].groupby(["department", "product"]).size().rename("sold").reset_index()
    )
    last = past.groupby("customer").department.last().reset_index()
    seen = past[["customer", "product"]].drop_duplicates()
    offers = last.merge(sales).merge(seen, how="left", indicator=True).query("_merge == 'left_only'")
    offers = offers.sort_values(["customer", "sold", "product"], ascending=[True, False, True])
    offers["rank"] = offers.groupby("customer").cumcount() + 1
    return offers.query("rank <= 10")[["customer", "rank", "product"]]


def main():
    random = np.random.default_rng(0)
    appeal, peaks = (
        pd.Series(random.lognormal(0, 0.4, len(PRODUCTS))),
        random.uniform(0, DAYS + 20, len(PRODUCTS)),
    )
    lines = [
        (f"c{customer:04}", PRODUCTS.name[product], event, START + pd.Timedelta(seconds=round(day * 86400)))
        for customer in range(CUSTOMERS)
        for day, product, event in events_of(random, appeal, peaks)
    ]
    log = pd.DataFrame(lines, columns=["customer", "product", "event", "time"]).sort_values(
        "time", kind="stable"
    )
    log.to_csv(Path(__file__).parents[1] / "datasets/shop.csv", index=False)
    best_sellers(log).to_csv(Path(__file__).parents[1] / "datasets/best_sellers.csv", index=False)
    catalogue(random).to_csv(Path(__file__).parents[1] / "datasets/products.csv", index=False)


if __name__ == "__main__":
    main()
