"""What model calls used."""

from decimal import Decimal

from optio.domain.values import Record


class Usage(Record):
    model: str
    input_tokens: int
    """Includes those read from the cache and written to it."""
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_usd: Decimal | None
    """Null if the model's price is unknown."""
