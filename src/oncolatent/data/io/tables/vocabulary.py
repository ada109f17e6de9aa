"""The names that tools and people give to the rows and columns of a table that are neither genes nor samples."""

import fnmatch
import re
from collections.abc import Sequence

_WORD_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z\d])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z])")
_WORD_PATTERN = re.compile(r"[^\W_]+")
_MAX_NAME_LENGTH = 200

# These patterns match the result of `split_words`.
_QUALIFIER = (
    r"(?:(?:gene|transcript|tx|isoform|cds|exon(?:ic|s)?|coding|mrna|feature|genomic|chr(?:om(?:osome)?)?|bin|region"
    r"|merged|union|non ?overlapping|total|sum|mean|median|average|avg|max|longest|eff(?:ective)?|ensembl|of|in"
    r"|including|utrs|and|bp|kb|nt|bases|hg19|hg38|grch3[78]) ?)"
)
LENGTH_PATTERN = re.compile(
    rf"{_QUALIFIER}*(?:lengths?|len|width|base ?pairs) ?{_QUALIFIER}*"
    rf"|{_QUALIFIER}+sizes? ?{_QUALIFIER}*|sizes? ?{_QUALIFIER}+"
)
LOCATION_PATTERN = re.compile(
    rf"{_QUALIFIER}*(?:chr|chrom|chromosome|seq ?(?:names?|id)|contig|strand|locus|(?:cyto)?band|location)"
    rf"(?: scaffold)? ?(?:name)? ?{_QUALIFIER}*"
)
_COORDINATE = r"(?:start|begin|end|stop) ?"
_POSITION = r"(?:pos(?:ition)?|coord(?:inate)?|site) ?"
_COORDINATE_PATTERN = re.compile(
    rf"(?:{_QUALIFIER}|transcription )+(?:{_COORDINATE}|{_POSITION})+{_QUALIFIER}*"
    rf"|{_COORDINATE}(?:{_POSITION}|{_QUALIFIER})+"
)
_GC_CONTENT_PATTERN = re.compile(
    rf"(?!gc$)(?:{_QUALIFIER}|(?:percent(?:age)?|pct) ?)*gc ?(?:(?:content|percent(?:age)?|pct|fraction) ?)*"
)
_DATABASE_ID_PATTERN = re.compile(
    r"(?:entrez|ncbi|hgnc|o?mim|mgi|tax(?:on)?|refseq|uniprot)(?: ?(?:gene|id|acc(?:ession)?))*|(?:gene )?version"
)
STATISTIC_PATTERN = re.compile(
    r"\b(?:l(?:og)? ?2? ?fc(?: ?se)?|(?:log ?2? ?)?fold ?change|p ?adj(?:ust(?:ed)?)?|(?:adj ?)?[pq] ?val(?:ue)?s?"
    r"|adj(?:usted)? p|fdr|bonferroni|base ?mean[a-z]?|ave ?expr|dispersion|std? ?dev|variance|conf (?:lo|hi)"
    r"|iso pct)\b"
)
_GENE_ATTRIBUTE_PATTERN = re.compile(
    "|".join(
        f"(?:{pattern.pattern})"
        for pattern in (
            *(LENGTH_PATTERN, LOCATION_PATTERN, _COORDINATE_PATTERN, _GC_CONTENT_PATTERN, _DATABASE_ID_PATTERN),
            re.compile(r"(?:gene )?description|(?:gene|transcript) ?(?:bio)?type|biotype"),
            re.compile(r"(?:(?:n|num|number of) ?)?(?:exon|transcript|isoform)s|(?:exon|isoform) ?(?:count|number)"),
            re.compile(r"pct [12]|(?:n|num|number of) ?(?:cells|samples)(?: by counts| expressed| detected)?"),
        )
    )
)
_SAMPLE_OR_ATTRIBUTE_PATTERN = re.compile(r"lengths?|len|width|id|name|version|locus|location|band|strand|description")
# No human or mouse gene has one of these words as its symbol, whereas MAX, GC, SET and REST are genes.
_SAMPLE_ATTRIBUTE_PATTERN = re.compile(
    r"\b(?:age|sex|gender|race|bmi|weight|height|smok(?:er|ing)|stage|grade|purity|ploidy|tmb|ecog|kps|survival|os|pfs|dfs"
    r"|rfs|dss|pfi|dfi|time(?:point)?|days?|weeks?|months?|years?|event|status|vital|dead|death|censor(?:ed)?|outcome"
    r"|relapse|recurrence|response|treatment|dose|diagnosis|tumou?r|malignant|tissue|(?:sub|cell)?type|cohort|class"
    r"|label|group|condition|clusters?|leiden|louvain|batch|plate|lane|replicate|rin|percent|pct|fraction|score|size"
    r"|counts?|reads|umis?|depth|library|genes|n ?features?|mean|average|median|umap|tsne|index|id|row|number|no"
    r"|patient|donor|subject|sample|cell)\b"
)


class NameFilter:
    """A set of names and glob patterns, such as the argument `ignore` of `read`."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._names = frozenset(patterns)
        self._pattern = re.compile("|".join(map(fnmatch.translate, patterns)))

    def __bool__(self) -> bool:
        return bool(self._names)

    def matches(self, name: str) -> bool:
        """Return whether `name` equals one of the patterns or matches it as a glob."""
        return bool(self._names and (name in self._names or self._pattern.match(name)))


NO_NAMES = NameFilter()


def split_words(name: str) -> str:
    """Return the lowercase words of `name`, separated by spaces: "log2FoldChange" becomes "log2 fold change"."""
    return " ".join(_WORD_PATTERN.findall(_WORD_BOUNDARY_PATTERN.sub(" ", name[:_MAX_NAME_LENGTH]))).lower()


def is_gene_attribute(name: str) -> bool:
    """Return whether `name` denotes a property or statistic of genes, in words that no sample would be given."""
    words = split_words(name)
    return bool(_GENE_ATTRIBUTE_PATTERN.fullmatch(words) or STATISTIC_PATTERN.search(words))


def can_be_sample_name(name: str) -> bool:
    """Return whether `name` is a single word, such as "Length" or "ID", that an annotation or a sample can have."""
    return bool(_SAMPLE_OR_ATTRIBUTE_PATTERN.fullmatch(name.lower()))


def is_sample_attribute(name: str) -> bool:
    """Return whether `name` has a word for a clinical or technical property of samples."""
    return bool(_SAMPLE_ATTRIBUTE_PATTERN.search(split_words(name)))
