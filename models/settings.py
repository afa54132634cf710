"""What every model's settings share, and the settings of the small models."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class SettingsBlock(BaseModel):
    """One section of a spec."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def unused(self) -> set[str]:
        """The settings that have no effect, given the others."""
        return set()

    def effective(self) -> dict[str, Any]:
        return self.model_dump(exclude=self.unused())


class ModelSettings(SettingsBlock):
    question_length: int = Field(16, ge=1, le=512, description="Tokens kept of a question (m).")
    answer_length: int = Field(48, ge=1, le=1024, description="Tokens kept of an answer (n).")


class SpanSettings(ModelSettings):
    question_length: int = Field(32, ge=1, le=512, description="Tokens kept of a question (m).")
    answer_length: int = Field(192, ge=1, le=4096, description="Tokens in a window of the context (n).")
    overlap: float = Field(0.35, ge=0, le=0.9, description="The share of a window that the next one repeats.")
    span_length: int = Field(30, ge=1, le=4096, description="The most tokens in an extracted answer.")


class LstmSettings(ModelSettings):
    hidden: int = Field(60, ge=1, le=4096, description="Hidden units in each direction.")
    layers: int = Field(1, ge=1, le=8, description="Stacked LSTM layers.")
    bidirectional: bool = Field(True, description="Read the text from both ends.")
    attentive: bool = Field(True, description="Weigh the answer's states by the question before pooling.")


class CnnSettings(ModelSettings):
    hidden: int = Field(60, ge=1, le=4096, description="Filters.")
    width: int = Field(3, ge=1, le=15, description="Tokens that a filter spans.")


class CamSettings(ModelSettings):
    hidden: int = Field(
        64, ge=1, le=4096, description="Size of the gated token states, and filters per width."
    )
    width: int = Field(3, ge=1, le=15, description="Filters span 1 to this many tokens.")
    scale: float = Field(1.0, gt=0, description="Multiplies the token vectors. GloVe's norms are about 6.")
    bilinear: bool = Field(True, description="Attend through a learned matrix, not by a plain product.")
    null_word: bool = Field(False, description="Let a token that matches nothing attend to a zero vector.")
    both_ways: bool = Field(False, description="Also compare each question token with the answer.")
    word_overlap: bool = Field(False, description="Add the rarity of the shared words to the score.")


class KvMemnnSettings(ModelSettings):
    hops: int = Field(2, ge=1, le=32, description="Reads of the memory.")
    window: int = Field(7, ge=1, le=64, description="Tokens in a key.")


class GsamnSettings(ModelSettings):
    hidden: int = Field(64, ge=1, le=4096, description="Size of a memory cell.")
    hops: int = Field(2, ge=1, le=32, description="Updates of the cells and the controller.")


class RecallSettings(ModelSettings):
    precedents: bool = Field(True, description="Keep a memory of training questions and their right answers.")
    sharpness: float = Field(
        10, ge=0, description="Scales the cosines in the softmax over precedents; 0 reads them all alike."
    )

    def unused(self) -> set[str]:
        return set() if self.precedents else {"sharpness"}
