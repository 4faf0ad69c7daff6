"""What a stay's words mean, as SQL macros over lower-case text. The lists are model-labelled."""

_UNKNOWN = r"\?|unk|null|na|n/a|\\n|unknown(/not specified)?|not mapped|.*not available.*|no matching concept"

_FEMALE = "f|w|female|woman|weiblich|femme|feminin[oe]?|femenino|mujer|femmina|vrouw"
_MALE = "m|male|man|mannlich|homme|masculin[oe]?|hombre|maschio"

_DIED = (
    r"\b(died|dead|death|deceased|expired|mortuary|morgue|exitus|(ver|ge)storben|tod|deces|decede|decedee|fallec\w+"
    r"|defuncion|obito|falecid[oa]|decedut[oa]|decesso|overleden|overlijden|avliden|doe?d|kuollut|zgon|zemrela?"
    r"|(sterbe|todes)fall|mort[aeo]?|muert[aeo]|vefat|eksitus|passed away)\b|死亡|умер|смерть"
)
_NOT_HERE = rf"\b(not|no|non|nicht)\W+({_DIED})|\b(home|domicile|domicilio|zu ?hause|thuis)\b"

_HOSPITAL = (
    r"^transfer(red)?( out)?$|^(to )?hospital$|\b(acute|general|short.term|(an)?other|external|inpatient|transfer\w*)\b"
    r".*\bhosp|\bacute (care|facility)|inpatient visit|verleg(t|ung)|transfert|mutation|traslado|trasferi|overplaats"
    r"|critical access|(ander|akut).*(krankenhaus|ziekenhuis)|\b(autre|otro|outro|altro) +(hopital|hospital|ospedale)"
)
_NOT_ACUTE = r"long.term|chronic|reha|psych|nursing|hospi[cz]|home|swing|(sub|non|post).?acute|pflege"

_NOT = r"\b((non|not|nicht|nao|kein|niet)[\W_]*(an? )?|(no|un)[- _]?|on-?)"
_PLANNED = r"ele[ck]?ti[fv]|elez|planned|(ge)?plan[td]|schedul|programm?(e|a[dt])|booked|waiting.list|routine"
_URGENT = r"emer|urgen|notfall|spoed|\b(ed|er|a&e)\b"
_ACUTE = r"a[ck]uu?t|trauma|observation"
_CALM = rf"({_NOT}|sub.?|post.?)({_URGENT}|{_ACUTE})"

MACROS = rf"""
    CREATE MACRO says(x, words) AS regexp_matches(strip_accents(x), words);
    CREATE MACRO if_known(x) AS CASE WHEN NOT regexp_full_match(x, '{_UNKNOWN}') THEN x END;
    CREATE MACRO to_sex(x) AS CASE WHEN says(x, '^({_FEMALE})$') THEN 'F' WHEN says(x, '^({_MALE})$') THEN 'M' END;

    CREATE MACRO means_death(destination) AS
        (says(destination, '{_DIED}') AND NOT says(replace(destination, 'funeral home', ''), '{_NOT_HERE}')) IS true;
    CREATE MACRO means_hospital(destination) AS
        (says(destination, '{_HOSPITAL}') AND NOT says(destination, '{_NOT_ACUTE}')) IS true;
    CREATE MACRO means_emergency(origin) AS
        (says(origin, '{_URGENT}|notaufnahme|pronto soccorso') AND NOT says(origin, '{_NOT}({_URGENT})')) IS true;
    CREATE MACRO means_outpatient(type) AS (says(type, 'outpatient|ambula[tn]') AND NOT says(type, 'observ')) IS true;

    CREATE MACRO means_unplanned(type) AS
        CASE WHEN says(type, '{_NOT}({_PLANNED})') THEN true
             WHEN says(regexp_replace(strip_accents(type), '({_CALM})\w*(/\w+)?', '', 'g'), '{_URGENT}') THEN true
             WHEN says(type, '{_CALM}|{_PLANNED}|same.day|day.case|newborn') THEN false
             WHEN says(type, '{_ACUTE}') THEN true END;
"""
