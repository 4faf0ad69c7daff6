"""Drugs: the ingredients behind a name that also gives a brand, a salt, a strength or a form; and their classes.

A wrong class is worse than none. So a drug that acts only where it is put, or a name that only mentions an ingredient,
gets a code of its own and no class. `tables/drugs.toml` holds the words that tell.
"""

import re
from collections import defaultdict
from functools import cache, lru_cache

from engine.terminology import EDITION
from engine.terminology.tables import read_table, words

HEART_FAILURE_CLASSES = {
    "ACE inhibitor, ARB or ARNI": ("ACE inhibitor", "ARB", "ARNI"),
    "Beta blocker": ("beta blocker",),
    "Mineralocorticoid receptor antagonist": ("MRA",),
    "SGLT2 inhibitor": ("SGLT2 inhibitor",),
    "Loop diuretic": ("loop diuretic",),
}
"""The four classes of the guidelines, and then loop diuretics, each with the classes of the table that it covers."""

INTRAVENOUS, _TOPICAL, _ORAL, _INHALED = ", intravenous", ", topical", ", oral", ", inhaled"
_MOST_WORDS = 3
"""In a name of the table's."""
_STRENGTH = r"(?i)(?<![a-z\d])\d[\d.,/ -]*(%|(m?c?g|gm|ug|ml|l|meq|mmol|units?|i?u|hr)\b)"
_JOINED = r"(?i)\bw/|[/+&]|(?<=[a-z]{4})-(?=[a-z]{4})|\b(?:and|with)\b"


def _stems(name: list[str]) -> tuple[str, ...]:
    """Drop the endings by which languages differ: furosemide, furosemid, furosemida."""
    spelled = (word.replace("sulph", "sulf") for word in name)
    return tuple(word[:-1] if word[6:].endswith(("a", "e", "o")) else word for word in spelled)


class _Formulary:
    """One edition of the drug table, and the look-ups in it."""

    def __init__(self, edition: int) -> None:
        table = read_table("drugs", edition)
        names = dict(table["combinations"])
        for members in *table["classes"].values(), table.get("unclassed", {}):
            names |= {name: [ingredient] for ingredient, others in members.items() for name in (ingredient, *others)}
        self.edition = edition
        self.by_stems: dict[tuple[str, ...], list[str]] = {_stems(words(name)): names[name] for name in names}
        self.class_of: dict[str, str] = {name: group for group, members in table["classes"].items() for name in members}
        lists = table["words"] | table.get("exceptions", {})
        self.lists = defaultdict(set, {key: set(listed) for key, listed in lists.items()})
        self.rewrites = [(re.compile(old), new) for old, new in table.get("rewrites", {}).items()]
        self.ingredients = cache(self._ingredients)

    def _known(self, name: list[str]) -> list[str]:
        """Find the table's ingredients among some words. The longest name wins, so "5 ASA" is not "ASA"."""
        stems, ingredients = _stems([re.sub(r"(?<=[a-z]{4})\d.*", "", word) for word in name]), []
        while stems:
            size = next((size for size in range(_MOST_WORDS, 1, -1) if stems[:size] in self.by_stems), 1)
            ingredients += self.by_stems.get(stems[:size], [])
            stems = stems[size:]
        return ingredients

    def _stripped(self, name: list[str]) -> list[str]:
        """Drop the forms, routes and salts from a name that the table does not have."""
        lists = self.lists
        kept = [word for word in name if not any(word in lists[key] for key in ("forms", "intravenous", "topical"))]
        return kept if kept[:1] and kept[0] in lists["salts"] else [word for word in kept if word not in lists["salts"]]

    def _ingredients(self, name: str) -> list[str]:
        """List a name's ingredients. What the table lacks is kept as written, less its strength, salt and form."""
        for pattern, replacement in self.rewrites:
            name = pattern.sub(replacement, name)
        unbracketed = re.sub(_STRENGTH, " ", re.sub(r"\(.*?\)", " ", name))
        if marks := [word for word in words(name) if word in self.lists["not_given"]]:
            kept = self._stripped(words(unbracketed))
            lost_mark = self.edition > 1 and self._known(kept) and set(marks).isdisjoint(kept)  # it was in brackets
            return [" ".join([*kept, marks[0]] if lost_mark else kept)]
        unbracketed = re.sub(r"(?i)(?<=\w) (in|for) .*", "", unbracketed)
        if not (known := self._known(words(unbracketed))):  # an unfamiliar brand may have its ingredient in brackets
            return self._known(words(name)) or [" ".join(self._stripped(words(unbracketed)))]
        parts = [[word for word in words(part) if word.isalpha()] for part in re.split(_JOINED, unbracketed)]
        unknown = [self._stripped(part) for part in parts if not self._known(part)]
        inert = self.lists["carriers"] | self.lists["salts"]
        return [*known, *(" ".join(part) for part in unknown if not set(part) <= inert)]

    def _acts_locally(self, name: str, said: set[str], code: str) -> bool:
        """Whether a drug acts only where it is put. `said` holds the words of its name and its route."""
        lists = self.lists
        classes = {self.class_of[part] for part in code.split("/") if part in self.class_of}
        if said & lists["by_rectum"] and classes & lists["local_by_rectum"] and not said & lists["by_mouth"]:
            return True  # on a tablet, "PR" is prolonged release
        if "nitroglycerin" in code:  # as an ointment or a spray it treats angina
            return False
        if said & lists["topical"]:
            return True
        if not classes or any(said & lists[key] for key in ("intravenous", "by_injection", "by_mouth", "by_breath")):
            return False
        if said & lists["likely_topical"] or (said & lists["by_one_eye"] and code in lists["in_eye_drops"]):
            return True
        in_percent = self.edition > 1 and "%" in name and not said & lists["carriers"]
        return in_percent and not classes <= lists["systemic_in_percent"]

    def code(self, name: str, route: str, intravenous: bool) -> str:
        lists, route_words = self.lists, set(words(route))
        said = set(words(name)) | route_words
        line_routes = sorted(route_words & lists["into_a_line"]) if lists["not_given"].isdisjoint(words(name)) else []
        ingredients = self.ingredients(" ".join([name, *line_routes]))
        code = "/".join(sorted(set(filter(None, ingredients)))) or name
        if intravenous or route_words & lists["into_a_vein"] or (not route and said & lists["intravenous"]):
            return code + INTRAVENOUS
        if self._acts_locally(name, said, code):
            return code + _TOPICAL
        if lists["only_injected"].intersection(ingredients) and said & (lists["by_mouth"] | lists["by_breath"]):
            return code + (_ORAL if said & lists["by_mouth"] else _INHALED)
        return code

    def classes(self, name: str, route: str) -> tuple[str, ...]:
        code = self.code(name, route, intravenous=False)
        if code.endswith((_TOPICAL, _ORAL, _INHALED)) or name.endswith(_TOPICAL):
            return ()
        ingredients = code.removesuffix(INTRAVENOUS).split("/")
        classes = dict.fromkeys(group for known, group in self.class_of.items() if known in ingredients)
        mixed = len({self.class_of.get(ingredient) for ingredient in ingredients}) > 1
        return tuple(group for group in classes if not (mixed and group in self.lists["only_alone"]))


_formulary = cache(_Formulary)


def drug_code(name: str, route: str = "", intravenous: bool = False, edition: int = EDITION) -> str:
    """Give a lower-case name its code, such as "furosemide, intravenous". `intravenous` is what the route says."""
    return _formulary(edition).code(name, route, intravenous)


@lru_cache(maxsize=2**16)
def drug_classes(name: str, route: str = "", edition: int = EDITION) -> tuple[str, ...]:
    """List the classes of a drug's code, or of any name for it, in the table's order."""
    return _formulary(edition).classes(name.lower(), route)
