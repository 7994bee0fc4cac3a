"""The former name, until the Parquet reader follows."""

from ladle.schema.arrow_types import columns_of as number_columns

__all__ = ["number_columns"]
