"""What a column's name says that it holds."""

import functools
import re
from dataclasses import dataclass


def _words(text: str) -> list[str]:
    return text.split()


def _groups(*groups: str) -> list[list[str]]:
    return list(map(_words, groups))


_COUNTS = "count counts plays playcount clicks views listens purchases visits quantity qty frequency freq"
# A word of an earlier group is preferred. Two different words of one group leave doubt.
_WORDS = {
    "row": _groups(
        "user uid customer",
        "reader listener reviewer member visitor person student respondent voter player participant "
        "shopper buyer household viewer",
        "row account client subject",
        "session basket order invoice transaction cart receipt visit",
    ),
    "col": _groups(
        "item iid movie product",
        "mid song track book isbn sku asin article artist game question video film anime joke business recipe "
        "stock aid venue place poi beer hotel course app news",
        "col column page title location content post ad",
    ),
    "value": _groups(
        "rating ratings value val stars overall", f"score rate grade response vote {_COUNTS} weight", "n"
    ),
    "time": _groups("timestamp time datetime ts tstamp epoch", "date at"),
    "event": _groups("event action behavior behaviour interaction activity"),
}
_TRANSACTIONS = 3
_ID_SUFFIXES = _words("id ids idx index key no nr number nbr code uuid guid hash name")
_NOT_IDS = _words(
    "paid unpaid prepaid valid invalid liquid acid grid solid fluid rapid lipid humid hybrid covid void"
)
# These name ids only as in `place_id`.
_COMMON_WORDS = _words("stock place location content post ad app news transaction cart visit")
_KINDS_OF_ID = _words("pseudo unique anonymous anon hashed external internal")
_QUANTIFIERS = _words("n num number sum total is has avg mean per")
_OF_A_LINE = _words("id review event interaction log record line rating")
_NOT_OF_THE_ENTRY = _words(
    "birth signup join joined registration registered release released launch published"
)
_PRICES = _words("price unitprice cost")
_CIRCUMSTANCES = _words(
    "category age gender zip lat lon lng latitude longitude position pos sequence seq step offset timeframe "
    "timezone year month week day weekday dow hour minute"
)
_INDEX_NAME = re.compile(r"|unnamed: \d+|index|__index_level_\d+__|__null_dask_index__|#", re.IGNORECASE)
# Each word's role, its group, and its place in that.
_KNOWN = {
    word: (role, number, place)
    for role, groups in _WORDS.items()
    for number, group in enumerate(groups)
    for place, word in enumerate(group)
}


@dataclass(frozen=True)
class Name:
    """`parent_item_id` has the `word` "item", the `suffix` "id", and one of `qualifiers`."""

    word: str
    suffix: str
    qualifiers: tuple[str, ...]

    @property
    def role(self) -> str | None:
        return self._place[0]

    @property
    def group(self) -> int:
        return self._place[1]

    @property
    def preference(self) -> tuple[bool, bool, int, bool, int]:
        """Of the names with one role, the least is the best."""
        return self.is_transaction, self.suffix == "name", self.group, bool(self.qualifiers), self._place[2]

    @property
    def is_transaction(self) -> bool:
        return self.group == _TRANSACTIONS

    @property
    def is_id(self) -> bool:
        return bool(self.suffix) or self.word == "id" or self.role in ("row", "col")

    @property
    def is_line_id(self) -> bool:
        return self.is_id and (self.word in _OF_A_LINE or self.is_transaction)

    @property
    def is_count(self) -> bool:
        return self.word in _words(_COUNTS)

    @property
    def is_rating(self) -> bool:
        return self.word in ("rating", "ratings", "stars", "overall")

    @property
    def is_price(self) -> bool:
        return self.word in _PRICES

    @property
    def is_position(self) -> bool:
        """Whether it may be a place in a basket or a list, as `add_to_cart_order` is."""
        return self.word in ("order", "rank", "line", "slot")

    @property
    def is_circumstance(self) -> bool:
        """Whether it tells where or when, or describes a row or column: never a value."""
        return self.word in _CIRCUMSTANCES

    @property
    def may_be_duration(self) -> bool:
        return self.word == "time" and self.qualifiers not in ((), ("event",), ("date",))

    @property
    def is_other_date(self) -> bool:
        """Whether it dates a row or a column, and not the entry."""
        return not {self.word, *self.qualifiers}.isdisjoint(_NOT_OF_THE_ENTRY)

    @functools.cached_property
    def _place(self) -> tuple[str | None, int, int]:
        for word in (self.word, self.word.removesuffix("s")):
            if (place := _KNOWN.get(word)) and self._may_be(place[0], word, place[1]):
                return place
        return None, 0, 0

    def _may_be(self, role: str, word: str, group: int) -> bool:
        if role == "event":
            return self.suffix in ("", "type", "name")
        if self.suffix:
            return role in ("row", "col") and self.suffix != "type"
        if role not in ("row", "col"):
            return word != "n" or not self.qualifiers
        if word in _COMMON_WORDS or (group == _TRANSACTIONS and word != "session" and self.qualifiers):
            return False
        return set(self.qualifiers).isdisjoint(_QUANTIFIERS)


@functools.lru_cache(4096)
def parsed(name: str) -> Name:
    # Some tools put a type after the name, as in `user_id:token`.
    bare = re.sub(r":(token|float)$", "", name)
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", bare)] or [""]
    words = [*words[:-1], *_unjoined(words[-1])]
    if len(words) > 1 and words[-1] in ("ms", "utc", "s") and parsed(words[-2]).role == "time":
        words.pop()
    if len(words) == 2 and words[0] == "id":
        words.reverse()
    if len(words) > 2 and words[-2] in _KINDS_OF_ID:
        del words[-2]
    if words[-2:] == ["time", "stamp"]:
        words[-2:] = ["timestamp"]
    if len(words) == 2 and words[0] in ("sum", "total", "n", "num") and f"{words[1]}s" in _words(_COUNTS):
        words[1] += "s"
    if len(words) > 1 and (words[-1] in _ID_SUFFIXES or words[-1] == "type"):
        return Name(words[-2], words[-1], tuple(words[:-2]))
    return Name(words[-1], "", tuple(words[:-1]))


def _unjoined(word: str) -> list[str]:
    """Split `userid`, `stockcode` or `eventdate`."""
    if word in _KNOWN:
        return [word]
    for ending in ("id", "no", "nr", "code", "name", "type", "date", "time"):
        stem = word.removesuffix(ending)
        is_any_id = ending == "id" and len(stem) > 2 and word not in _NOT_IDS
        if stem != word and (is_any_id or stem in _KNOWN or ending == "nr"):
            return [stem, ending]
    return [word]


def known_role(name: str) -> str | None:
    return parsed(name).role


def is_index_name(name: str) -> bool:
    return bool(_INDEX_NAME.fullmatch(name))


def is_label_name(name: str) -> bool:
    """Say whether a wide table's column of this name holds its rows' labels."""
    known = parsed(name)
    is_person = known.role == "row" and known.word != "order"
    return (
        is_index_name(name)
        or known.word in ("id", "name", "key", "rownames", "rowname")
        or known.suffix == "id"
        or is_person
    )
