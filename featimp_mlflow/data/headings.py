"""What a column's name says about its cells. The patterns match what `words` returns."""

import re

ID = re.compile(
    r"^id\b|\b(id|uu?id|guid|identifier)$"
    r"|^(customer|cust|client|user|patient|account|order|member|employee|record|row|sample|subject)id$"
)
SERIAL = re.compile(r"\b(no|nr|number|key|code|ssn|phone)$|^(index|idx|row|rownames|unnamed \d+|)$")
MEASURE = re.compile(r"\b(year|yr|month|week|day|date|hour|time|period|age|dose|jahr)s?\b")
WHOLE_CODE = re.compile(
    rf"{ID.pattern}|\b(zip|plz|sku|isbn|ssn|ref|ticket|invoice|(tele)?phone|tel|fax|address|apartment|apt"
    r"|route|chr|chrom|chromosome)( ?(no|nr|num|number|\d+))?$"
    r"|\b(house|street|flat|room|seat|flight|account|order|serial|part|item|policy|mobile)"
    r" ?(no|nr|num|number)$"
)
"""Labels if their numbers are whole: a ticket of 12.50 is a price."""
CODE = re.compile(r"\b((zip|post|postal|bar|stock)?code|version|icd|diag|diagnosis)( ?\d+)?$")
SCALE = re.compile(r"\b(size|grade|stage|floor|deck|model)$")
"""Scales that have letters among their numbers, such as the grade K."""


def words(name: object) -> str:
    """Return a name's words, in lower case with spaces between."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)))).lower()
