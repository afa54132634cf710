from pydantic import Field

from ..settings import SpanSettings
from .settings import MemorySettings


class MmnSpanSettings(SpanSettings, MemorySettings):
    """MMN for span extraction. Its first memory is always S (§3.2.2)."""

    exact_match: bool = Field(False, description="Add a learned bonus to S where two tokens are the same.")
    reader: int = Field(
        0, ge=0, le=1024, description="Units of a Bi-LSTM that reads the context beside its matches."
    )
