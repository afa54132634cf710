import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import sentencepiece

from benchmarks.checkpoints import demo_texts
from study.errors import StudyError
from study.qa.encoders.pretrained import PretrainedTransformer
from tests.qa.runs import curve, run

COMMIT = "c" * 40


def test_a_sentencepiece_model_gives_its_own_ids(tiny):
    folder = tiny("DebertaV2Model")
    encoder = PretrainedTransformer(folder)
    reference = sentencepiece.SentencePieceProcessor(f"{folder}/spm.model")
    texts = [*demo_texts(), "Zoë  hid the ﬁrst 鐘 there."]
    assert list(map(encoder.rows, encoder.tokenize(texts))) == reference.encode(texts)


@pytest.mark.parametrize(("task", "precision"), [("selection", "bf16"), ("span", "fp32")])
def test_a_sentencepiece_model_is_fine_tuned(tmp_path, tiny, task, precision):
    values = {"encoder": tiny("DebertaV2Model"), "encoder.dropout": False, "model": "cross-encoder"}
    values |= {"data.task": task, "data.limit": 8, "train.precision": precision}
    first, last = curve(run(tmp_path, values | {"train.lr": 0.003, "train.dropout": 0}), "train", "loss")
    assert last < first


@pytest.mark.parametrize("kind", ["BertModel", "RobertaModel"])
def test_the_length_limit_is_the_most_that_the_network_reads(tmp_path, tiny, kind):
    import torch
    import transformers

    folder = shutil.copytree(tiny(kind), tmp_path / "model")
    file = folder / "tokenizer_config.json"  # many fine-tuned checkpoints state no limit here
    file.write_text(json.dumps(json.loads(file.read_text()) | {"model_max_length": 10**30}))
    network = transformers.AutoModel.from_pretrained(folder)
    special, longest = (3, 512) if kind == "BertModel" else (4, 511 - network.config.pad_token_id)
    network(torch.full((1, longest), 7))
    with pytest.raises((IndexError, RuntimeError)):
        network(torch.full((1, longest + 1), 7))

    encoder = PretrainedTransformer(str(folder))
    encoder.check_fits(10, longest - special - 10)
    with pytest.raises(StudyError, match=f"at most {longest - special} tokens"):
        encoder.check_fits(11, longest - special - 10)


class Hub(BaseHTTPRequestHandler):
    """Answers as the hub does to someone who is not logged in. Of `lab/weights`, only those are gated."""

    def do_GET(self):
        files = [{"type": "file", "path": "model.safetensors", "size": 1, "oid": "d" * 40}]
        headers = {"X-Repo-Commit": COMMIT, "ETag": '"e"'}
        if self.path.startswith("/api/models/lab/weights"):
            listing = {"id": "lab/weights", "sha": COMMIT, "siblings": [{"rfilename": "model.safetensors"}]}
            status, body = 200, json.dumps(files if "/tree/" in self.path else listing).encode()
        elif self.path.startswith("/lab/weights") and self.path.endswith("config.json"):
            status, body = 200, b"{}"
        elif "forbidden" in self.path:  # as for a token that may not read gated models
            status, body, headers = 403, b"", {}
        else:
            status, body = 401, b""
            headers = {"X-Error-Code": "RepoNotFound" if "private" in self.path else "GatedRepo"}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_HEAD = do_GET

    def log_request(self, *_):
        pass


def test_a_gated_or_private_model_says_how_to_log_in(tmp_path):
    script = """
from study.errors import StudyError
from study.qa.encoders.pretrained import PretrainedTransformer
for name in ("lab/gated", "lab/weights", "lab/private", "lab/forbidden"):
    try:
        PretrainedTransformer(name).folder
    except StudyError as error:
        print(error)
"""
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        variables = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1"}
        variables |= {"HF_HOME": str(tmp_path), "HF_HUB_DISABLE_TELEMETRY": "1"}
        printed = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
        server.shutdown()
    gated, weights, private, forbidden = printed.splitlines()
    assert gated.startswith("lab/gated is gated: ask for access at https://huggingface.co/lab/gated")
    assert weights.startswith("lab/weights is gated")
    assert "if it is private" in private
    assert "HTTP 403" in forbidden
    assert all("`hf auth login`, or set HF_TOKEN" in line for line in printed.splitlines())
