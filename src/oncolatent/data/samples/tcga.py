"""TCGA conventions: barcodes, aliquots, and the spellings of cohorts and sample types in its portals."""

import re

import numpy as np
import pandas as pd

# The lengths of the prefixes of an aliquot barcode such as TCGA-02-0001-01C-01R-0182-07.
SITE_PREFIX_LENGTH = 7
PATIENT_PREFIX_LENGTH = 12
SAMPLE_PREFIX_LENGTH = 15
VIAL_PREFIX_LENGTH = 16
_ANALYTE_SLICE = slice(19, 20)
_PLATE_START = 21
_ANALYTE_PREFERENCE = "HRT"
_BARCODE_PATTERN = re.compile(r"TCGA[-._][A-Z0-9]{2}[-._][A-Z0-9]{4}(?:$|[-._]\d\d.*)", re.IGNORECASE)

# Each cohort code, with its names at the GDC and at Xena.
_COHORT_NAMES = {
    "ACC": ("adrenocortical carcinoma", "adrenocortical cancer"),
    "BLCA": ("bladder urothelial carcinoma",),
    "BRCA": ("breast invasive carcinoma",),
    "CESC": ("cervical squamous cell carcinoma and endocervical adenocarcinoma", "cervical and endocervical cancer"),
    "CHOL": ("cholangiocarcinoma",),
    "COAD": ("colon adenocarcinoma",),
    "DLBC": ("lymphoid neoplasm diffuse large b-cell lymphoma", "diffuse large b-cell lymphoma"),
    "ESCA": ("esophageal carcinoma",),
    "GBM": ("glioblastoma multiforme", "glioblastoma"),
    "HNSC": ("head and neck squamous cell carcinoma",),
    "KICH": ("kidney chromophobe",),
    "KIRC": ("kidney renal clear cell carcinoma", "kidney clear cell carcinoma"),
    "KIRP": ("kidney renal papillary cell carcinoma", "kidney papillary cell carcinoma"),
    "LAML": ("acute myeloid leukemia",),
    "LGG": ("brain lower grade glioma",),
    "LIHC": ("liver hepatocellular carcinoma",),
    "LUAD": ("lung adenocarcinoma",),
    "LUSC": ("lung squamous cell carcinoma",),
    "MESO": ("mesothelioma",),
    "OV": ("ovarian serous cystadenocarcinoma",),
    "PAAD": ("pancreatic adenocarcinoma",),
    "PCPG": ("pheochromocytoma and paraganglioma",),
    "PRAD": ("prostate adenocarcinoma",),
    "READ": ("rectum adenocarcinoma",),
    "SARC": ("sarcoma",),
    "SKCM": ("skin cutaneous melanoma",),
    "STAD": ("stomach adenocarcinoma",),
    "TGCT": ("testicular germ cell tumors", "testicular germ cell tumor"),
    "THCA": ("thyroid carcinoma",),
    "THYM": ("thymoma",),
    "UCEC": ("uterine corpus endometrial carcinoma", "uterine corpus endometrioid carcinoma"),
    "UCS": ("uterine carcinosarcoma",),
    "UVM": ("uveal melanoma",),
}
# The tissue of each cohort's normal samples.
_COHORTS_BY_TISSUE = {
    "adrenal gland": ("ACC", "PCPG"),
    "bladder": ("BLCA",),
    "bone marrow": ("LAML",),
    "brain": ("GBM", "LGG"),
    # Most of a normal breast sample is fat, so its markers also detect the fat around other tumors.
    "breast or adipose tissue": ("BRCA",),
    "cervix": ("CESC",),
    "colon or rectum": ("COAD", "READ"),
    "esophagus": ("ESCA",),
    "eye": ("UVM",),
    "head and neck tissue": ("HNSC",),
    "kidney": ("KICH", "KIRC", "KIRP"),
    "liver": ("CHOL", "LIHC"),
    "lung": ("LUAD", "LUSC"),
    "lymphoid tissue": ("DLBC",),
    "ovary": ("OV",),
    "pancreas": ("PAAD",),
    "pleura": ("MESO",),
    "prostate": ("PRAD",),
    "skin": ("SKCM",),
    "soft tissue": ("SARC",),
    "stomach": ("STAD",),
    "testis": ("TGCT",),
    "thymus": ("THYM",),
    "thyroid": ("THCA",),
    "uterus": ("UCEC", "UCS"),
}
_TISSUES_BY_COHORT = {code: tissue for tissue, codes in _COHORTS_BY_TISSUE.items() for code in codes}
TCGA_CODES = tuple(_COHORT_NAMES)
_STATUS_PATTERNS = {
    "tumor": re.compile(
        r"(primary |recurrent |metastatic )?(solid )?(tumou?r|cancer)|primary|recurrent|(additional )?metasta(tic|sis)"
        r"|additional new primary|(primary|recurrent) blood derived cancer.*|malignant|tp|tm|tr|tb"
    ),
    "normal": re.compile(
        r"(solid tissue |adjacent |blood derived |bone marrow |buccal cell )?normal( tissue| adjacent)?"
        r"|healthy|non tumou?r|nt"
    ),
    # Controls and cell lines are neither tumor nor normal.
    "": re.compile(r"|na|n a|nan|unknown|not reported|control analyte|cell lines?"),
}


def _normalize_label(label: str) -> str:
    """Return the case-folded words of `label`, separated by single spaces."""
    return " ".join(re.findall(r"[^\W_]+", label.casefold().replace("&", " and ")))


_CODES_BY_LABEL = {
    _normalize_label(name): code for code, names in _COHORT_NAMES.items() for name in (code, f"TCGA-{code}", *names)
}


def get_cohort_name(label: str) -> str:
    """Return the TCGA code for any spelling of a TCGA cohort, and any other `label` stripped of whitespace."""
    return _CODES_BY_LABEL.get(_normalize_label(label), label.strip())


def get_cohort_key(label: str) -> str:
    """Return a key that is equal for all spellings of one cohort."""
    return get_cohort_name(label).casefold()


def get_tissue_name(cohort: str) -> str:
    """Return the tissue of a cohort's normal samples, such as "liver". Outside TCGA, it is named after the cohort."""
    return _TISSUES_BY_COHORT.get(cohort, f"{cohort} tissue")


def get_display_name(cohort: str, status: str = "tumor") -> str:
    """Return the full name of a cohort's cancer or, if `status` is "normal", of its normal tissue."""
    if status == "normal":
        return f"Normal {get_tissue_name(cohort)}"
    return _COHORT_NAMES[cohort][0].capitalize().replace("b-cell", "B-cell") if cohort in _COHORT_NAMES else cohort


def parse_status(label: str) -> str | None:
    """Return "tumor" or "normal", "" if `label` denotes an unknown status, or None if it is not recognized."""
    normalized = _normalize_label(label)
    return next((status for status, pattern in _STATUS_PATTERNS.items() if pattern.fullmatch(normalized)), None)


def parse_barcodes(names: pd.Index | pd.Series) -> pd.Series:
    """Return each name as an uppercase, hyphenated TCGA barcode, or "" if it is not a barcode."""
    barcodes = [
        re.sub(r"[._]", "-", name.upper()) if _BARCODE_PATTERN.fullmatch(name) else "" for name in map(str, names)
    ]
    return pd.Series(barcodes, index=names if isinstance(names, pd.Index) else names.index, dtype=object)


def find_replicate_aliquots(names: pd.Index) -> np.ndarray:
    """Return a mask of all aliquots except the preferred one of each TCGA sample.

    The preferred aliquot has the first vial, then the best analyte (H, R, T, any other), then the latest plate.
    """
    barcodes = parse_barcodes(names).reset_index(drop=True)
    barcodes = barcodes[barcodes.str.len() >= SAMPLE_PREFIX_LENGTH]
    analytes = [barcode[_ANALYTE_SLICE] for barcode in barcodes]
    aliquots = pd.DataFrame(
        {
            "sample": barcodes.str[:SAMPLE_PREFIX_LENGTH],
            "vial": barcodes.str[SAMPLE_PREFIX_LENGTH:VIAL_PREFIX_LENGTH],
            "analyte_rank": [(_ANALYTE_PREFERENCE + analyte).index(analyte) for analyte in analytes],
            "plate": barcodes.str[_PLATE_START:],
        }
    ).sort_values(["vial", "analyte_rank", "plate"], ascending=[True, True, False])
    return np.isin(np.arange(len(names)), aliquots.index[aliquots["sample"].duplicated()])
