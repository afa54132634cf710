from typing import Literal

from pydantic import Field

from ..settings import ModelSettings


class MemorySettings(ModelSettings):
    """The similarity matrix and the memory that refines it."""

    similarity: Literal["rank-one", "scalar", "full"] = Field(
        "rank-one", description="Eq. 2 as (X p1)(Y p2)ᵀ, as (p1·p2) X Yᵀ, or repaired to (X ⊙ (1 + w)) Yᵀ."
    )
    position_bias: bool = Field(
        True, description="Keep Eq. 2's b_s, a bias for each pair of token positions."
    )
    refine: Literal["both", "rows", "columns", "direct", "none"] = Field(
        "both", description="The steps of a hop. `direct` updates the whole matrix; `none` has no memory."
    )
    attention: Literal["both", "rows", "columns", "none"] = Field(
        "both", description="The steps that attend. The others weigh all rows or columns alike."
    )
    hops: int = Field(3, ge=1, le=32, description="Refinements of the memory (T).")
    k_q: int = Field(10, ge=1, le=512, description="Best matches kept of each column, for the row step.")
    k_a: int = Field(30, ge=1, le=1024, description="Best matches kept of each row, for the column step.")
    residual: bool = Field(
        False, description="Match by (1 + gate γ M) ⊙ S with γ starting at 0, in place of M ⊙ S."
    )
    gate: float = Field(
        0.1, gt=0, description="Scales γ. Under weight decay, a small gate keeps the memory nearly shut."
    )
    start: Literal["normal", "neutral"] = Field(
        "normal", description="Draw every weight from N(0, 0.1), or start the biases and `w` at 0."
    )

    def steps(self, side: str) -> bool:
        return self.refine in ("both", side)

    def attends(self, side: str) -> bool:
        return self.steps(side) and self.attention in ("both", side)

    def unused(self) -> set[str]:
        used = {
            "k_q": self.attends("rows"),
            "k_a": self.attends("columns"),
            "attention": self.steps("rows") or self.steps("columns"),
            "hops": self.refine != "none",
            "residual": self.refine != "none",
            "gate": self.refine != "none" and self.residual,
        }
        return {name for name, is_used in used.items() if not is_used}


class MmnSettings(MemorySettings):
    """MMN for answer selection."""

    init: Literal["pools", "similarity", "normal"] = Field(
        "pools", description="The first memory: from the pools, S itself, or a fixed draw from N(−1, 1)."
    )
    aggregate: Literal["l2", "mean", "bilinear"] = Field(
        "l2", description="The sentence vector by which pools are searched."
    )
    l_q: int = Field(10, ge=1, le=256, description="Questions in a pool.")
    l_a: int = Field(50, ge=1, le=256, description="Answers in a pool.")
    own_candidates: bool = Field(
        False, description="Let a question's other candidates into an answer's pool."
    )
    token_weights: bool = Field(
        False, description="Weigh a question token's match by its vector and rarity, not by its position."
    )
    exact_match: bool = Field(False, description="Add a learned bonus to S where two tokens are the same.")
    lead_match: bool = Field(False, description="Add a term for matches in the answer's first few tokens.")
    answer_prior: bool = Field(False, description="Add a linear score of the answer's summed token vectors.")
    question_type: bool = Field(
        False, description="Add a bilinear score of the question's first two tokens and the answer's vector."
    )
    reader: int = Field(
        0, ge=0, le=1024, description="Filters of a convolution over answer tokens and their best match."
    )
    length_feature: bool = Field(False, description="Add a learned multiple of the answer's log length.")

    @property
    def pooled(self) -> bool:
        return self.refine != "none" and self.init == "pools"

    def unused(self) -> set[str]:
        unused = super().unused()
        if not self.pooled:
            unused |= {"aggregate", "l_q", "l_a", "own_candidates"}
        if self.refine == "none":
            unused.add("init")
        return unused
