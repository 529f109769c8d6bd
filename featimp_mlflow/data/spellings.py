"""The ways in which people write a blank, or one and the same level."""

import pandas as pd

NO_VALUE = r"(?i:n/?a|n\.a\.?|<na>|nan|\(?null\)?)"
"""What programs write for no value."""
BLANK = r"|\?|\\N|#(?:N/A|DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!)"
"""No value, in any column."""
NO_ANSWER = (
    r"(?i:none|nil|missing|unk(?:nown)?|undefined|blank|empty|error|invalid|pending|tb[acd]|skipped"
    r"|refused|declined|withheld|unavailable|don['’]?t know|prefer not to (?:say|answer)"
    r"|no (?:answer|data|response|value)"
    r"|not (?:answered|applicable|available|done|given|known|measured|recorded|reported|specified|stated)"
    r"|not (?:assessed|disclosed|provided|rated|tested)"
    r"|n[./]?[bdr]\.?|k\. ?a\.|keine angabe|unbekannt|inconnu|desconocido)"
)
"""Words that say only why there is no value, which "unlimited" and "trace" do not."""
NO_QUANTITY = rf"(?:{BLANK}|{NO_VALUE}|{NO_ANSWER}|(?i:nat)|[-–—.?*_]+|0000-00-00.*)"
"""No value among numbers or dates, though most are a level among text."""
PANDAS_BLANK = r"(?:|#N/A|#N/A N/A|#NA|-?(?:NaN|nan|1\.#IND|1\.#QNAN)|<NA>|N/A|NA|NULL|None|n/a|null)"
"""What `pandas.read_csv` takes for a blank."""
_SPACES = "[\t-\r \x85\u00a0\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+"
"""Spelled out, since pandas hands a pattern with the class of spaces to Python, which is far slower."""


def trimmed(texts: pd.Series) -> pd.Series:
    """Return texts without what nobody can see."""
    texts = texts.str.replace(r"[\x00\x{200b}\x{feff}]", "", regex=True).str.strip()
    # ="007" is how an export keeps Excel from dropping the zeros.
    texts = texts.str.replace(r'^="(.*)"$', r"\1", regex=True)
    return texts if texts.str.isascii().all() else texts.str.normalize("NFC")


def without_blanks(texts: pd.Series) -> pd.Series:
    """Return trimmed texts with NaN for those that are no level."""
    return texts.mask(texts.str.fullmatch(f"(?:{BLANK})"))


def folded(texts: pd.Series) -> pd.Series:
    """Return for each trimmed text a key that all spellings of its level share."""
    keys = texts.str.lower().str.replace(_SPACES, " ", regex=True)
    # In genotypes the case is the meaning: AA, Aa and aa.
    return keys.mask((texts.str.len() == 2) & (keys.str[:1] == keys.str[1:]), texts)
