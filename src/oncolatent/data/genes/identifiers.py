"""Parsing of gene identifiers: Ensembl IDs, Entrez IDs, symbols, and symbols that Excel converted to dates."""

import re
from collections import Counter
from collections.abc import Sequence

IDENTIFIER_TYPES = ("ensembl", "entrez", "symbol")
"""In order of reliability."""
NON_GENE_PATTERN = re.compile(
    r"N_(unmapped|multimapping|noFeature|ambiguous)|__\w+|no_feature|ambiguous|too_low_aQual|not_aligned"
    r"|alignment_not_unique|.*_PAR_Y|ENSGR\d+.*|(grand )?totals?|sum",
    re.IGNORECASE,
)
"""Aligner statistics, totals, and the Y-chromosome copies of pseudoautosomal genes."""

# With a symbol before or after it, as in "TP53 (ENSG…)" and "ENSG…|TP53".
_ENSEMBL_PATTERN = re.compile(
    r"(?:(?P<prefix>[^|_:;,( ]{1,40})[|_:;,( ]{1,3})?(?P<id>ENS[A-Z]*G\d{11})(?:\.\d+(?:_\d+)?)?[)|]?"
    r"(?:[|_:;,( ]{1,3}(?!PAR.Y)(?P<suffix>[^|_:;,( ].*?)\)?)?"
)
_ASSEMBLED_GENE_PATTERN = re.compile(r"(?:MSTRG|STRG|XLOC)[._]\d+\|([^|]+)")
_SYMBOL_AND_ENTREZ_PATTERN = re.compile(r"(.*)\|(\d+)|(.+) \((\d+)\)")
_ENTREZ_PATTERN = re.compile(r"X?(\d+)(?:\.0)?")
_DATE_SERIAL_DIGITS = 5

# HGNC renamed these genes because Excel converts their previous symbols to dates.
_RENAMED_FAMILY_PATTERN = re.compile(r"(MARCHF|SEPTIN|MTARC|MOSC)(\d+)")
_PREVIOUS_FAMILY_NAMES = {"MARCHF": "MARCH", "SEPTIN": "SEPT", "MTARC": "MARC", "MOSC": "MARC"}
_PREVIOUS_SYMBOLS = {"SELENOF": "SEP15", "DELEC1": "DEC1"}

_MONTH_NUMBERS = {"MAR": 3, "MRZ": 3, "MÄR": 3, "SEP": 9, "DEC": 12, "DEZ": 12}
_MONTH_NAMES = "|".join(_MONTH_NUMBERS)
_DAY_MONTH_PATTERN = re.compile(rf"X?(?P<day>\d\d?)[-./ ]+(?P<month>{_MONTH_NAMES})[A-Z]*\.?(?:[-./ ]+\d{{2,4}})?")
_MONTH_DAY_PATTERN = re.compile(rf"(?P<month>{_MONTH_NAMES})[-/ ](?P<day>\d\d?)")
_ISO_DATE_PATTERN = re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?:[ T]00:00.*)?")
_NUMERIC_DATE_PATTERN = re.compile(r"\d\d?[/.]\d\d?[/.]\d{2,4}")
# Rules out almost all gene names in one step.
_DATE_PREFIX_PATTERN = re.compile(rf"\s*(X?\d+[-./ ]|{_MONTH_NAMES})", re.IGNORECASE)

_SPECIES_PATTERNS = {
    "human": re.compile(r"(.*\W|.*_)?ENSG\d.*|ZNF\d+|HLA[-.].+|C\d+ORF\d+|TP53|LINC\d{5}|KIAA\d{4}"),
    "mouse": re.compile(
        r"(.*\W|.*_)?ENSMUSG\d.*|GM\d{3,}|\w+\d\dRIK|ZFP\d{3}|H2[-.][KDQTMAE]\w*|TRP53\w*|OLFR\d+|VMN[12]R\d+"
    ),
    "rat": re.compile(r"ENSRNOG\d.*|RGD\d{7}|RT1[-.].+|OLR\d{2,}"),
    "zebrafish": re.compile(r"ENSDARG\d.*|(SI|ZGC):.+"),
    "non-human": re.compile(r"ENS(?!MUS|RNO|DAR)[A-Z]{3}G\d.*|FBGN\d+|WBGENE\d+"),
}


def is_entrez_list(names: Sequence[str]) -> bool:
    """Return whether most `names` are integers, with a range too wide for row indices."""
    integers = [int(match[1]) for name in names if (match := _ENTREZ_PATTERN.fullmatch(str(name).strip()))]
    return len(integers) > len(names) / 2 and max(integers) - min(integers) >= 2 * len(integers)


def parse_identifiers(names: Sequence[str], integers_are_entrez: bool = False) -> dict[str, list[str]]:
    """Return, for each of IDENTIFIER_TYPES, every name's normalized identifier of that type, or ""."""
    # In a list of symbols, a bare integer is the serial number of an Excel date.
    integers_are_entrez = integers_are_entrez or is_entrez_list(names)
    parsed = [_parse_identifier(name.strip().upper(), integers_are_entrez) for name in restore_date_symbols(names)]
    return {
        identifier_type: [identifiers[index] for identifiers in parsed]
        for index, identifier_type in enumerate(IDENTIFIER_TYPES)
    }


def parse_identifier_column(column_name: str, names: Sequence[str]) -> dict[str, list[str]]:
    """Parse a column of identifiers, whose integers are Entrez IDs if `column_name` says so."""
    return parse_identifiers(names, integers_are_entrez="entrez" in column_name.lower())


def _parse_identifier(name: str, integers_are_entrez: bool) -> tuple[str, str, str]:
    """Return the Ensembl ID, Entrez ID and symbol that `name` contains, with "" for each that it lacks."""
    if "ENS" in name and (match := _ENSEMBL_PATTERN.fullmatch(name)):
        return match["id"], "", normalize_symbol(match["suffix"] or match["prefix"] or "")
    # StringTie numbers its genes anew in every assembly, so only the reference's name identifies one.
    if match := _ASSEMBLED_GENE_PATTERN.fullmatch(name):
        return _parse_identifier(match[1], integers_are_entrez)
    if match := _SYMBOL_AND_ENTREZ_PATTERN.fullmatch(name):
        return "", match[2] or match[4], normalize_symbol(match[1] or match[3] or "")
    # Xena's PanCanAtlas lists its few genes without a symbol by their long Entrez IDs, among the symbols.
    if (match := _ENTREZ_PATTERN.fullmatch(name)) and (integers_are_entrez or len(match[1]) > _DATE_SERIAL_DIGITS):
        return "", match[1], ""
    return "", "", normalize_symbol(name)


def normalize_symbol(name: str) -> str:
    """Return a key that is equal for all spellings of one gene symbol, or "" for a placeholder."""
    name = name.strip().upper()
    if match := _RENAMED_FAMILY_PATTERN.fullmatch(name):
        return _PREVIOUS_FAMILY_NAMES[match[1]] + match[2]
    # R replaces the hyphens in column names with dots.
    return "" if name in ("?", "-") else _PREVIOUS_SYMBOLS.get(name, name).replace("-", ".")


def is_date(name: str) -> bool:
    """Return whether `name` is a date of the kind that Excel makes from a gene symbol."""
    return bool(
        _DATE_PREFIX_PATTERN.match(name) and (_match_date(name) or _NUMERIC_DATE_PATTERN.fullmatch(name.strip()))
    )


def restore_date_symbols(names: Sequence[str]) -> list[str]:
    """Replace each date in `names` with the symbol that Excel converted, if only one gene is possible."""
    restored = [str(name) for name in names]
    matches = {index: match for index, name in enumerate(restored) if (match := _match_date(name))}
    if not matches:
        return restored
    # In some locales Excel parses the gene's number as the year: SEPT2 becomes 1 September 2002.
    years = {match.groupdict().get("year") for match in matches.values()}
    is_number_in_year = len(years) > 1 and None not in years and all(int(m["day"]) == 1 for m in matches.values())
    number_field = "year" if is_number_in_year else "day"
    dates = {
        index: (_MONTH_NUMBERS.get(match["month"]) or int(match["month"]), int(match[number_field]) % 100)
        for index, match in matches.items()
    }
    present_symbols = {normalize_symbol(name) for name in restored}
    date_counts = Counter(dates.values())
    for index, date in dates.items():
        candidates = [symbol for symbol in _list_candidate_symbols(*date) if symbol not in present_symbols]
        if len(candidates) == 1 and date_counts[date] == 1:
            restored[index] = candidates[0]
    return restored


def _match_date(name: str) -> re.Match[str] | None:
    """Match the date formats whose month is unambiguous."""
    if not _DATE_PREFIX_PATTERN.match(name):
        return None
    name = name.strip().upper()
    return _DAY_MONTH_PATTERN.fullmatch(name) or _MONTH_DAY_PATTERN.fullmatch(name) or _ISO_DATE_PATTERN.fullmatch(name)


def _list_candidate_symbols(month: int, gene_number: int) -> list[str]:
    """Return the symbols that Excel converts to this month and number."""
    if month == 3 and gene_number <= 11:
        return [f"MARCH{gene_number}", *([f"MARC{gene_number}"] if gene_number <= 2 else [])]
    if month == 9 and gene_number <= 15:
        return ["SEP15" if gene_number == 15 else f"SEPT{gene_number}"]
    return ["DEC1"] if (month, gene_number) == (12, 1) else []


def infer_species(names: Sequence[str]) -> str | None:
    """Infer the species from Ensembl prefixes and species-specific symbols, or from letter case if there are none."""
    uppercase_names = [str(name).upper() for name in names]
    match_counts = {
        species: sum(map(bool, map(pattern.fullmatch, uppercase_names)))
        for species, pattern in _SPECIES_PATTERNS.items()
    }
    best_species = max(match_counts, key=match_counts.__getitem__)
    if match_counts[best_species]:
        return best_species
    return "mouse" if {"Actb", "Gapdh"} & set(names) else None
