"""The elements that are read from each type of resource, as flat columns of text over its JSON, `r`."""

from dataclasses import dataclass

_TEXT = "VARCHAR"


def _texts(names: str) -> dict[str, object]:
    return dict.fromkeys(names.split(), _TEXT)


_CODING = _texts("system code display")
_CONCEPT = {"text": _TEXT, "coding": [_CODING]}
_IDENTIFIER = _texts("system value")
_REFERENCE = _texts("reference display") | {"identifier": _IDENTIFIER}
_PERIOD = _texts("start end")
_QUANTITY = _texts("value comparator unit system code")
_RANGE = {"low": _QUANTITY, "high": _QUANTITY}
_RESULT = _texts("valueString valueInteger valueBoolean") | {
    "code": _CONCEPT,
    "valueQuantity": _QUANTITY,
    "valueCodeableConcept": _CONCEPT,
    "valueRange": _RANGE,
    "valueRatio": {"numerator": _QUANTITY, "denominator": _QUANTITY},
    "interpretation": [_CONCEPT],
    "referenceRange": [_RANGE | {"type": _CONCEPT}],
}
_ANY = _texts("status deleted") | {"meta": _texts("lastUpdated versionId"), "modifierExtension": [_texts("url")]}
_NAMED = _ANY | {"identifier": [_IDENTIFIER]}
_EVENT = _ANY | {"subject": _REFERENCE, "encounter": _REFERENCE, "context": _REFERENCE, "patient": _REFERENCE}

MACROS = r"""
    CREATE MACRO display_of(c) AS coalesce([one.display FOR one IN c.coding IF one.display NOT NULL][1], c.text);
    CREATE MACRO words_of(c) AS coalesce(display_of(c), c.coding[1].code);
    CREATE MACRO codes_of(c) AS coalesce([lower(one.code) FOR one IN c.coding], []);
    CREATE MACRO all_codes(concepts) AS coalesce(flatten([codes_of(concept) FOR concept IN concepts]), []);
    CREATE MACRO codings_in(c, systems) AS nullif(
        [one FOR one IN c.coding IF one.code NOT NULL AND regexp_matches(coalesce(one.system, ''), systems)], []);
    CREATE MACRO coding_in(c, systems) AS codings_in(c, systems)[1];
    CREATE MACRO all_words(c) AS list_concat([one.display FOR one IN c.coding], [c.text], [one.code
        FOR one IN c.coding]);

    CREATE MACRO by_identifier(type, i) AS type || '?identifier=' || coalesce(i.system || '|', '') || i.value;
    -- A reference as one of the aliases of what it points to. `scope` is the resource that holds it.
    CREATE MACRO target(ref, type, scope) AS
        CASE WHEN ref.reference IS NULL THEN by_identifier(type, ref.identifier)
             WHEN ref.reference = '#' THEN scope
             WHEN prefix(ref.reference, '#') THEN scope || ref.reference
             WHEN contains(ref.reference, '?') THEN replace(replace(ref.reference, '%7C', '|'), '%7c', '|')
             WHEN prefix(ref.reference, 'http') THEN at_home(split_part(ref.reference, '/_history/', 1))
             ELSE split_part(ref.reference, '/_history/', 1) END;

    CREATE MACRO unit_of(q) AS
        coalesce(CASE WHEN q.system = 'http://unitsofmeasure.org' THEN q.code END, q.unit, q.code);
    -- MIMIC has a drug's name as a code or an identifier.
    CREATE MACRO drug_name(c) AS coalesce(c.text, display_of(c), coding_in(c, 'mimic-medication-(name|poe)').code);
"""
"""`at_home` must be defined first."""
LIFE_CYCLE = (
    *("registered", "planned", "draft", "unconfirmed", "provisional", "differential", "arrived", "triaged"),
    *("preliminary", "active", "in-progress", "onleave", "on-hold", "confirmed", "final", "finished", "completed"),
    *("stopped", "amended", "corrected", "cancelled", "not-done", "refuted", "entered-in-error"),
)
"""The statuses of every type, in the order in which a resource can pass through them."""


@dataclass(frozen=True)
class Elements:
    structure: dict[str, object]
    columns: str
    rows: str = "parsed"
    """The resources, or a row for each of their parts."""
    status: str = "r.status"
    """How far the resource has come, which tells the later of two copies that have no `meta`."""


_ALIASES = """
    list_concat([type || '/' || id, id, 'urn:uuid:' || id, at_home(url)],
                flatten([[by_identifier(type, i), type || '?identifier=' || i.value] FOR i IN r.identifier]))
        AS aliases"""
_OF_EVENT = """
    target(r.subject, 'Patient', scope) AS subject, target(r.encounter, 'Encounter', scope) AS encounter,
    coalesce(r.context.reference, r.patient.reference) NOT NULL AS other_release"""
_ICD10, _ICD9 = r"(?i)icd-?10|113883\.6\.(90|4|3)$", r"(?i)icd-?9|113883\.6\.10[34]$"
_SNOMED = r"snomed|113883\.6\.96$"
_CODED = f"""
    (SELECT *, unnest(coalesce(codings_in(r.code, '{_ICD10}'), codings_in(r.code, '{_ICD9}'),
                               codings_in(r.code, '{_SNOMED}'), [coding_in(r.code, '')])) AS coding FROM parsed)"""
"""A row for each coding in the best system that a resource has."""
_CODE = f"""
    CASE WHEN coding IS NULL THEN 'name' WHEN regexp_matches(coding.system, '{_ICD10}') THEN '10'
         WHEN regexp_matches(coding.system, '{_ICD9}') THEN '9'
         WHEN regexp_matches(coding.system, '{_SNOMED}') THEN 'SNOMED'
         ELSE coalesce(coding.system, 'local') END AS system,
    coalesce(coding.code, r.code.text) AS code, coalesce(coding.display, r.code.text) AS display"""
_OWN_RESULT = f"struct_pack({', '.join(f'{name} := r.{name}' for name in _RESULT)})"

ELEMENTS = {
    "Patient": Elements(
        _NAMED
        | _texts("gender birthDate deceasedDateTime deceasedBoolean")
        | {
            "link": [{"other": _REFERENCE, "type": _TEXT}],
            "communication": [{"language": _CONCEPT}],
            "extension": [{"url": _TEXT, "extension": [_texts("url valueString")]}],
        },
        f"""{_ALIASES}, r.gender, r.birthDate AS birth_date, r.deceasedDateTime AS deceased_date,
            r.deceasedBoolean = 'true' AS deceased, words_of(r.communication[1].language) AS language,
            [{{'type': l.type, 'other': target(l.other, 'Patient', scope)}} FOR l IN r.link] AS links,
            [part.valueString FOR part IN [e FOR e IN r.extension IF suffix(e.url, 'us-core-race')][1].extension
             IF part.url = 'text'][1] AS race""",
    ),
    "Organization": Elements(_NAMED | {"name": _TEXT}, f"{_ALIASES}, r.name"),
    "Encounter": Elements(
        _NAMED
        | {
            "subject": _REFERENCE,
            "patient": _REFERENCE,
            "class": _CODING,
            "classHistory": [{"class": _CODING}],
            "type": [_CONCEPT],
            "priority": _CONCEPT,
            "period": _PERIOD,
            "actualPeriod": _PERIOD,
            "partOf": _REFERENCE,
            "serviceProvider": _REFERENCE,
            "diagnosis": [{"condition": _REFERENCE}],
            "hospitalization": {"admitSource": _CONCEPT, "dischargeDisposition": _CONCEPT},
        },
        f"""{_ALIASES}, target(r.subject, 'Patient', scope) AS subject,
            coalesce(r.actualPeriod.start, r.patient.reference) NOT NULL AS other_release,
            {{'text': NULL::VARCHAR, 'coding': [r.class]}} AS class,
            [lower(h.class.code) FOR h IN r.classHistory] AS earlier_classes, r.type AS types, r.priority,
            len([i FOR i IN r.identifier IF suffix(i.system, 'mimic/identifier/encounter-hosp')]) > 0 AS mimic_stay,
            r.period.start AS period_start, r.period.end AS period_end,
            r.hospitalization.admitSource AS source, r.hospitalization.dischargeDisposition AS disposition,
            target(r.partOf, 'Encounter', scope) AS part_of,
            target(r.serviceProvider, 'Organization', scope) AS provider, r.serviceProvider.display AS provider_name,
            [target(d.condition, 'Condition', scope) FOR d IN r.diagnosis] AS diagnoses""",
    ),
    "Condition": Elements(
        _NAMED
        | _EVENT
        | _texts("recordedDate onsetDateTime")
        | {"code": _CONCEPT, "category": [_CONCEPT], "verificationStatus": _CONCEPT, "onsetPeriod": _PERIOD},
        f"""{_ALIASES}, {_OF_EVENT}, {_CODE},
            [lower(word) FOR word IN all_words(r.verificationStatus) IF word NOT NULL] AS verification,
            r.recordedDate AS recorded_date, coalesce(r.onsetDateTime, r.onsetPeriod.end, r.onsetPeriod.start) AS onset,
            list_contains(all_codes(r.category), 'problem-list-item')
            AND NOT list_contains(all_codes(r.category), 'encounter-diagnosis') AS is_problem""",
        _CODED,
        "codes_of(r.verificationStatus)[1]",
    ),
    "Procedure": Elements(
        _EVENT | {"code": _CONCEPT, "performedDateTime": _TEXT, "performedPeriod": _PERIOD},
        f"""{_OF_EVENT}, {_CODE},
            coalesce(r.performedDateTime, r.performedPeriod.end, r.performedPeriod.start) AS performed""",
        _CODED,
    ),
    "Medication": Elements(
        _NAMED
        | {
            "code": _CONCEPT,
            "ingredient": [{"itemCodeableConcept": _CONCEPT, "itemReference": _REFERENCE, "isActive": _TEXT}],
        },
        f"""{_ALIASES}, r.code.coding[1].code AS code,
            coalesce(drug_name(r.code), [i.value FOR i IN r.identifier IF suffix(i.system, 'medication-name')][1],
                     nullif(array_to_string([coalesce(drug_name(i.itemCodeableConcept), i.itemReference.display)
                                             FOR i IN active], '/'), '')) AS name,
            target(active[1].itemReference, 'Medication', scope) AS main_ingredient""",
        "(SELECT *, [i FOR i IN r.ingredient IF i.isActive IS DISTINCT FROM 'false'] AS active FROM parsed)",
    ),
    "MedicationRequest": Elements(
        _EVENT
        | _texts("intent doNotPerform authoredOn")
        | {
            "medicationCodeableConcept": _CONCEPT,
            "medicationReference": _REFERENCE,
            "dispenseRequest": {"validityPeriod": _PERIOD},
            "dosageInstruction": [
                {
                    "route": _CONCEPT,
                    "timing": {"repeat": {"boundsPeriod": _PERIOD}},
                    "doseAndRate": [{"doseQuantity": _QUANTITY}],
                }
            ],
        },
        f"""{_OF_EVENT}, r.intent, r.doNotPerform = 'true' AS forbidden, r.authoredOn AS authored_on,
            coalesce(dosage.timing.repeat.boundsPeriod.start, r.dispenseRequest.validityPeriod.start) AS start,
            drug_name(r.medicationCodeableConcept) AS name, r.medicationCodeableConcept.coding[1].code AS code,
            target(r.medicationReference, 'Medication', scope) AS medication, r.medicationReference.display,
            CASE WHEN list_contains(codes_of(dosage.route), '47625008') THEN 'IV' ELSE words_of(dosage.route) END
                AS route,
            regexp_replace(dosage.doseAndRate[1].doseQuantity.value, '\\.0$', '') AS dose,
            dosage.doseAndRate[1].doseQuantity.unit AS unit""",
        "(SELECT *, r.dosageInstruction[1] AS dosage FROM parsed)",
    ),
    "Observation": Elements(
        _EVENT
        | _RESULT
        | _texts("effectiveDateTime effectiveInstant issued")
        | {"category": [_CONCEPT], "effectivePeriod": _PERIOD, "focus": [_REFERENCE], "component": [_RESULT]},
        f"""{_OF_EVENT}, r.issued, r.focus NOT NULL AS about_another,
            coalesce(r.effectiveDateTime, r.effectiveInstant, r.effectivePeriod.end, r.effectivePeriod.start, r.issued)
                AS effective,
            CASE WHEN list_has_any(all_codes(r.category), ['vital-signs', 'vital-sign']) THEN 'vital'
                 WHEN list_has_any(all_codes(r.category), ['survey', 'social-history', 'imaging', 'exam', 'procedure',
                                                           'therapy', 'activity']) THEN 'other'
                 ELSE 'lab' END AS category,
            CASE WHEN loinc NOT NULL THEN 'LOINC' WHEN item NOT NULL THEN 'item' ELSE 'test' END AS system,
            coalesce(loinc.code, item.code, words_of(part.code)) AS code,
            coalesce(loinc.display, display_of(part.code)) AS display,
            coalesce(part.valueQuantity.value, part.valueInteger) AS value, part.valueQuantity.comparator,
            coalesce(unit_of(part.valueQuantity), unit_of(part.valueRange.low)) AS unit,
            coalesce(part.valueString, words_of(part.valueCodeableConcept), part.valueBoolean,
                     part.valueRange.low.value || '-' || part.valueRange.high.value,
                     part.valueRatio.numerator.value || ':' || part.valueRatio.denominator.value) AS text,
            CASE WHEN len(ranges) = 1 THEN ranges[1].low.value END AS low,
            CASE WHEN len(ranges) = 1 THEN ranges[1].high.value END AS high,
            list_has_any(all_codes(part.interpretation), ['a', 'aa', 'h', 'hh', 'hu', 'l', 'll', 'lu']) AS abnormal,
            is_panel""",
        f"""(SELECT *, best_loinc(codings_in(part.code, 'loinc')) AS loinc, coding_in(part.code, 'mimic.*items$')
            AS item,
                    [span FOR span IN part.referenceRange
                     IF (span.type IS NULL OR list_contains(codes_of(span.type), 'normal'))
                        AND (coalesce(unit_of(span.low), unit_of(span.high)) <> unit_of(part.valueQuantity))
                            IS NOT true] AS ranges
             FROM (SELECT *, unnest(list_prepend({_OWN_RESULT}, r.component)) AS part,
                          unnest(range(1 + coalesce(len(r.component), 0))) < (r.component NOT NULL)::INT
                              AS is_panel
                   FROM parsed))""",
    ),
}
