"""Whether more of a metric is better, as far as its name tells."""

import re

from study.protocol import Mode

LOWER = (
    r"(loss|error|entropy|perplexity|brier|latency|seconds|regret|distance|deviance|divergence)(e?s)?(?![a-z])"
    r"|(?<![a-z])(err|ppl|[rn]?msl?e|rmsd|s?mape|mas?e|sse|nll|[bc]?ce|xent|kld?|bp[bcd]|[wcte]er|ece|[fk]id"
    r"|lpips|crps|f[pnd]r|[ab]ic|cost|time)(?![a-z])|(?<![a-z0-9])l[12](?![a-z0-9])"
)
HIGHER = r"(?<![a-z])(acc(uracy)?|f1|auc|auroc|precision|recall|bleu|rouge|reward)(?![a-z])"
TELLING = re.compile(f"(?P<min>{LOWER})|{HIGHER}")


def usual_mode(metric: str) -> Mode:
    """The last telling word decides: `f1_loss` is a loss, and `error_detection_f1` an F1."""
    words = [*TELLING.finditer(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", metric).lower())]
    return "min" if words and words[-1]["min"] else "max"
