"""Where encoders' files come from. A run's id holds their revision or content, not this code."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from http import HTTPStatus
from pathlib import Path

from study.errors import StudyError
from study.qa.data.sources import Source, fetch

SMALL_FILES = ["*config.json", "tokenizer.json", "*tokens*.json", "vocab.*", "merges.txt", "*.model"]
# By format, the better one first: a single file or the index of shards, and the shards.
WEIGHTS = (("model.safetensors*", "model-*.safetensors"), ("pytorch_model.bin*", "pytorch_model-*.bin"))
LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"
# By release: its vector sizes, and its archive's SHA-256.
GLOVE = {
    "glove.6B": ((50, 100, 200, 300), "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb"),
    "glove.twitter.27B": (
        (25, 50, 100, 200),
        "792af52f795d1a32c9842a3240f5f3fe5e941a8ff6df5eb0f9d668092ebc019c",
    ),
}


def glove_file(name: str) -> Path:
    release = name.rpartition(".")[0]
    source = Source("GloVe", f"https://nlp.stanford.edu/data/{release}.zip", GLOVE[release][1])
    return fetch([f"glove/{name}.txt", f"glove/{name}.trimmed.txt"], source)


@cache
def hub_file(repository: str, name: str, revision: str | None = None) -> Path:
    """A file of a Hugging Face model. The network is used only where no copy is cached."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision), str):
        return Path(cached)
    with _explained(repository, name):
        return Path(hf_hub_download(repository, name, revision=revision))


def hub_checkpoint(repository: str, revision: str) -> Path:
    """The folder with a Hugging Face model's tokenizer and its weights in one format."""
    from huggingface_hub import snapshot_download

    def has(*patterns: str) -> bool:
        return any(any(folder.glob(pattern)) for pattern in patterns)

    folder = hub_file(repository, "config.json", revision).parent
    has_tokenizer = has("tokenizer_config.json") and has("tokenizer.json", "vocab.*", "*.model")
    if not (has_tokenizer and has("model.safetensors", "pytorch_model.bin")):
        for weights in WEIGHTS:
            with _explained(repository, "the weights"):
                snapshot_download(repository, revision=folder.name, allow_patterns=[*SMALL_FILES, *weights])
            if has(*weights):
                break
    return folder


@contextmanager
def _explained(repository: str, wanted: str) -> Iterator[None]:
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    try:
        yield
    except GatedRepoError:
        raise StudyError(
            f"{repository} is gated: ask for access at https://huggingface.co/{repository}, then {LOG_IN}"
        ) from None
    except RepositoryNotFoundError:  # the hub answers alike for a private model and for none
        raise StudyError(
            f"Hugging Face shows no model {repository}; check the name, or if it is private, {LOG_IN}"
        ) from None
    except Exception as error:  # the client raises its HTTP library's errors beside its own
        # After a failed request, the error itself says only that no copy is cached.
        cause = error.__cause__ or error
        answer = getattr(error, "response", None) or getattr(cause, "response", None)
        if getattr(answer, "status_code", None) == HTTPStatus.FORBIDDEN:
            raise StudyError(
                f"access to {repository} is forbidden (HTTP 403). If it is gated, use a token that may read "
                f"gated models: {LOG_IN}"
            ) from None
        detail = str(cause).strip().partition("\n")[0][:200]
        raise StudyError(
            f"cannot download {wanted} of {repository} ({type(cause).__name__}: {detail}); "
            "check the name and the network, or use `encoder: random`, which needs no download"
        ) from None
