"""The `data.*` settings."""

from dataclasses import dataclass, field


@dataclass
class DataSpec:
    """Where the table is, how to read it, and what its columns are for."""

    name: str | None = None
    """A bundled set. `path` wins over it."""
    path: str | None = None
    target: str | None = None
    features: list[str] | None = None
    exclude: list[str] = field(default_factory=list)
    include: list[str] = field(default_factory=list)
    """Columns to keep although they look like ids, row counters or free text."""
    categorical: list[str] = field(default_factory=list)
    weight: str | None = None
    positive_class: str | None = None
    task: str | None = None
    """classification, binary, multiclass or regression."""
    target_transform: str | None = None
    classes: list[str] | None = None
    """Keep only the rows of these classes."""
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: int | None = None
    """Counted from 1; 0 for a file without a header."""
    date_order: str | None = None
    """dmy, mdy or ymd."""
