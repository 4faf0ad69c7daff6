"""What a source's words say about an encounter. A word that is not understood means nothing, and never "no".

The word lists are model-labelled. A mapping adds to them under `[codes]`.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import NamedTuple

import pyarrow as pa

from engine.sources.database import Database
from engine.sources.values import NO_WORD

UNKNOWN = "unknown"
"""The meaning of a word that is understood, and does not answer the question."""
DIED_ELSEWHERE = "died elsewhere"
"""The meaning of "expired at home": the patient is dead, and the word does not say that the stay ended so."""
UNSETTLED = (UNKNOWN, DIED_ELSEWHERE)
"""The meanings that say neither that a stay was survived nor that it was not."""
OTHERS = "*"
"""Stands in a mapping for every word that is not understood."""

_DIED = (
    r"\b(died|dead|death|deceased|expir(ed|y)|mortuary|morgue|funeral|coroner|exitus|(ver|ge)st[eo]rben|tod|deces|decedee?"
    r"|fallec\w+|defuncion?|obito|falecid[oa]|decedut[oa]|decesso|overleden|overlijden|avliden|doe?d|kuollut|zgon|zemrela?"
    r"|(sterbe|todes)fall|mort[aeo]?|muert[aeo]|vefat|eksitus|passed away)\b|死亡|умер|смерть"
)
_AT_HOME = r"(?<!funeral )\b(home|domicil\w+|zu ?hause|thuis)\b"
_HOSPITAL = (
    r"^transfer(red)?( out)?$|^(to )?hospital$|\b(acute|general|short.term|(an)?other|external|inpatient|transfer\w*)\b"
    r".*\bhosp|\bacute (care|facility)|inpatient visit|verleg(t|ung)|transfert|mutation|traslado|trasferi|overplaats"
    r"|critical access|(ander|akut).*(krankenhaus|ziekenhuis)|\b(autre|otro|outro|altro) +(hopital|hospital|ospedale)"
)
_NOT_ACUTE = r"long.term|chronic|reha|psych|nursing|hospi[cz]|home|swing|(sub|non|post).?acute|pflege"
_ALIVE = (
    r"^other( external)?$|\b(alive|living|surviv|self.?care|routine|recover|improv|cured|advice|[dl]?ama\b|elope"
    r"|abscond|snf\b|icf\b|ltach?\b|facility|institution|residen|assisted|palliati|court|prison|shelter|outpatient"
    r"|hause|heim\b|ehpad|casa\b|huis)"
)
_FILLER = r"patient|regula[ir]+e?|normale?|planned|medica?l?|other|out|to"
_DISCHARGED = (
    rf"^(({_FILLER})\W+)*((discharg|transfer|entlass|sortie|dimiss|ontslag)\w*\W*|alta\b\W*)+(({_FILLER})\W*)*$"
)
"""Sources call a death a discharge too, so that word means survival only with no unknown word beside it."""
_LEAVE = (
    r"(?<!without )\bleave\b(?!.*(advice|ama\b))|\b(from|home|weekend|day|temporary) pass\b|(temporary|trial) discharge"
    r"|still (a )?patient|^loa$|furlough|urlaub|verlof|\bpermis(sion|o)\b"
)

_NOT = r"\b((non|not|nicht|nao|kein|niet)[\W_]*(an? |pre.?)?|(no|un)[- _]?|on-?)"
_PLANNED = r"ele[ck]?ti[fv]|elez|planned|(ge)?plan[td]|schedul|programm?(e|a[dt])|booked|waiting.list|routine"
_URGENT = r"emer|urgen|notfall|spoed|\b(ed|er|a ?& ?e)\b"
_ACUTE = r"a[ck]uu?t|trauma|observation"
_CALM = rf"({_NOT}|sub.?|post.?)({_URGENT}|{_ACUTE})"
_EMERGENCY = rf"^(?!.*{_NOT}({_URGENT})).*({_URGENT}|notaufnahme|pronto soccorso)"

_SETTINGS = (
    ("ancillary", r"ancillary|pharmac|laborator|pre.?admi|cancel|no.?show|not.attend|\bdna\b|missed"),
    (
        "inpatient",
        r"^(imp|i)$|\bip\b|\bin.?patient|^hospitali[sz]|(hospital|emergency) admission|observation|intensive care",
    ),
    ("emergency", rf"^e$|{_EMERGENCY}"),
    ("clinic", r"^(amb|op|o|hov)$|out.?patient|ambula[nt]|clinics?\b|office|appointment|\bop encounter|follow.?up"),
    ("clinic", r"check.?up|consult|tele(phone|health|medicine)|virtual|home (health|care|visit)|recurring|surgery log"),
    ("inpatient", r"^admi|admission|stationar"),
)
_STATUSES = (
    ("finished", "^(finished|completed|discharged)$"),
    ("in-progress", "^(arrived|triaged|in.progress|onleave)$"),
    ("planned", "^planned$"),
    ("cancelled", "^(cancelled|entered.in.error)$"),
)
_ENDINGS = (
    ("alive", rf"\b(not|no|non|nicht)\W+({_DIED})"),
    (DIED_ELSEWHERE, rf"(?=.*({_DIED})).*{_AT_HOME}"),
    ("died", rf"{_DIED}|{_NOT}(alive|living|surviv)"),
    ("leave", _LEAVE),
    ("alive", _AT_HOME),
    ("alive", _NOT_ACUTE),
    ("hospital", _HOSPITAL),
    ("alive", f"{_ALIVE}|{_DISCHARGED}"),
)
_MARKS = (("died", r"^(1([.,]0)?|true|t|yes|y)$"), ("alive", r"^(0([.,]0)?|false|f|no|n|censored)$"), *_ENDINGS)
_SEXES = (
    ("F", "^(f|w|female|woman|weiblich|femme|feminin[oe]?|femenino|mujer|femmina|vrouw)$"),
    ("M", "^(m|male|man|mannlich|homme|masculin[oe]?|hombre|maschio)$"),
)
_COMPATIBLE = (("hospital", "alive"), ("leave", "alive"), ("inpatient", "emergency"), ("emergency", "clinic"))
"""Pairs of meanings that do not contradict each other. The first of a pair says more."""


def _first_match(*patterns: tuple[str, str]) -> Callable[[str], str | None]:
    return lambda word: next((meaning for meaning, pattern in patterns if re.search(pattern, word)), None)


def _urgency(word: str) -> str | None:
    if re.search(rf"{_NOT}({_PLANNED})", word) or re.search(_URGENT, re.sub(rf"({_CALM})\w*(/\w+)?", "", word)):
        return "unplanned"
    silent = ((UNKNOWN, pattern) for _, pattern in _SETTINGS)
    planned = ("planned", rf"{_CALM}|{_PLANNED}|same.day|day.case|newborn")
    return _first_match(planned, ("unplanned", _ACUTE), *silent)(word)


class CodedField(NamedTuple):
    read: Callable[[str], str | None]
    """Gives the meaning of a lower-case word without accents."""
    choices: str
    """What a mapping can say that a code means, for messages."""


FIELDS = {
    "class": CodedField(_first_match(*_SETTINGS), "inpatient, emergency, clinic"),
    "status": CodedField(_first_match(*_STATUSES), "finished, in-progress, planned, cancelled"),
    "died": CodedField(_first_match(*_MARKS), "died, alive"),
    "destination": CodedField(_first_match(*_ENDINGS), "died, home, hospice, hospital, leave, alive"),
    "admission_type": CodedField(_urgency, "emergency, urgent, elective"),
    "admission_source": CodedField(_first_match(("leave", _LEAVE), ("emergency", _EMERGENCY)), ""),
    "sex": CodedField(_first_match(*_SEXES), "F, M"),
}


class Reading(NamedTuple):
    """What one field of one encounter says."""

    meaning: str | None
    word: str | None
    """The word to keep, in lower case."""
    written: str | None
    """The first word as the source spells it, for messages."""
    disputed: bool = False
    mapped: bool = False
    """Whether the user's mapping gave the meaning."""


_LOOKUP = pa.schema(
    dict.fromkeys(["text", "meaning", "word", "written"], pa.string())
    | dict.fromkeys(["disputed", "mapped"], pa.bool_())
)


def normalised(word: str) -> str:
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(unicodedata.normalize("NFKC", word).lower().split()))


def meaning_of(field: str, word: str) -> str | None:
    letters = unicodedata.normalize("NFD", normalised(word))
    return FIELDS[field].read(unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", letters)))


def evidence(*ranks: str) -> str:
    """SQL for all that a source says in one field. Each rank is a list of words that count alike, and a later rank is
    heard only where the earlier ones say nothing."""
    joined = ", ".join(f"coalesce(array_to_string({rank}, chr(31)), '')" for rank in ranks)
    return f"concat_ws(chr(30), {joined})"


def translated(code: str, words: Mapping[str, str] | Mapping[int, str]) -> str:
    """SQL for the word that a standard's code stands for, or null."""
    return f"CASE {code} {' '.join(f'WHEN {key!r} THEN {word!r}' for key, word in words.items())} END"


def weigh(field: str, text: str, codes: Mapping[str, str]) -> Reading:
    """Read a word, or the text of `evidence`. A mapping's `codes` come before any other word of their rank."""

    def is_word(word: str) -> bool:
        return bool(word) and (word in codes or not re.fullmatch(NO_WORD, word))

    ranks = [[word for word in rank.split("\x1f") if is_word(normalised(word))] for rank in text.split("\x1e")]
    written = next((word.strip() for rank in ranks for word in rank), None)
    for rank in [*ranks, [OTHERS if written else ""]]:
        words = [normalised(word) for word in rank]
        mapped = [normalised(codes[word]) for word in words if word in codes]
        if UNKNOWN in mapped:
            return Reading(UNKNOWN, None, written, mapped=True)
        said = {meaning_of(field, word): word for word in reversed(mapped or words)}
        meanings = said.keys() - {None, UNKNOWN}
        if len(meanings) > 1:
            meanings = {first for first, second in _COMPATIBLE if meanings == {first, second}}
            if not meanings:
                return Reading(None, None, written, disputed=True)
        if meanings or mapped:
            meaning = next(iter(meanings or said))
            return Reading(meaning, said[meaning], written, mapped=bool(mapped))
    kept = normalised(ranks[0][0]) if ranks[0] else None
    return Reading(meaning_of(field, kept) if kept else None, kept, written)


def with_meanings(database: Database, rows: str, **columns: str) -> str:
    """A FROM clause of `rows` in which each of the columns, given with its field, holds a `Reading` for its text."""
    distinct = ", ".join(f"coalesce(list(DISTINCT coalesce({column}, '')), [])" for column in columns)
    joins, replaced = [], []
    for (column, field), texts in zip(columns.items(), database.run(f"SELECT {distinct} FROM {rows}")[0], strict=True):
        readings = [(text, *weigh(field, text, database.conventions.codes.get(field, {}))) for text in texts]
        lookup = database.store(
            pa.Table.from_pylist([dict(zip(_LOOKUP.names, row, strict=True)) for row in readings], _LOOKUP)
        )
        joins.append(f"LEFT JOIN {lookup} ON coalesce(given.{column}, '') = {lookup}.text")
        replaced.append(f"struct_pack({', '.join(f'{lookup}.{name}' for name in Reading._fields)}) AS {column}")
    return f"(SELECT given.* REPLACE ({', '.join(replaced)}) FROM {rows} AS given {' '.join(joins)})"
