"""Whether more of a metric is better, for the names that leave no doubt."""

import re

from study.protocol import Mode

# These keep their direction behind any other words, as in reconstruction_loss or entity_f1.
FAMILIES: dict[Mode, str] = {
    "min": "loss losses error errors err error_rate cross_entropy crossentropy xent perplexity ppl nll mse rmse "
    "mae mape smape mase msle rmsle nrmse rmsd wer cer latency runtime regret deviance brier",
    "max": "accuracy acc f1 fscore auc auroc auprc precision recall bleu sacrebleu rouge rouge_l rouge_lsum "
    "reward iou miou dice ndcg mrr exact_match success_rate win_rate throughput likelihood elbo",
}
# These count only alone: an anomaly_score, an attention_map or a survival_time could go either way.
NAMES: dict[Mode, str] = {
    "min": "ce bce cce sse l1 l2 logloss kl kld kl_divergence bpb bpc bpd bits_per_byte bits_per_character "
    "bits_per_char bits_per_dim ter eer der ece fid kid fvd lpips crps fpr fnr fdr aic bic cost time seconds "
    "wall_time training_time inference_time flops gflops macs rank epe ade fde hausdorff chamfer_distance "
    "edit_distance davies_bouldin",
    "max": "score return episode_return map ap reciprocal_rank rr ar em p r f f_beta fbeta r2 mcc "
    "matthews_corrcoef matthews_correlation pearson pearsonr spearman spearmanr spearmanr_correlation "
    "pearson_correlation spearman_correlation kendall_tau kappa cohen_kappa explained_variance jaccard "
    "sensitivity specificity tpr tnr hit hits hit_rate pass success meteor chrf cider bertscore comet psnr "
    "ssim pesq stoi snr si_sdr inception silhouette nmi ari adjusted_rand v_measure c_index roc_auc_ovr "
    "roc_auc_ovo fps samples_per_second steps_per_second tokens_per_second",
}
# These say where or how a metric was taken, and leave its direction alone.
QUALIFIER = re.compile(
    "train|dev|val|valid|validation|eval|test|best|final|last|epoch|step"
    "|mean|avg|average|median|macro|micro|weighted|overall|total|top|at|k"
)
CHANGES_DIRECTION = re.compile(
    "neg|negative|minus|inv|inverse|reciprocal|delta|diff|change|gain|drop|gap|std|var|variance"
)
NEGATIONS = ("neg", "negative")

_FAMILIES = {name: mode for mode, names in FAMILIES.items() for name in names.split()}
KNOWN = _FAMILIES | {name: mode for mode, names in NAMES.items() for name in names.split()}


def usual_mode(metric: str) -> Mode | None:
    """None where the name does not settle it."""
    if re.match(r"-|1 ?[-/]", metric):  # -loss, 1-accuracy
        return None
    words = _words(metric)
    if len(words) > 1 and words[-1] == "score":  # f1_score, brier_score
        words.pop()
    if "_".join(words) in KNOWN:
        return KNOWN["_".join(words)]
    if len(words) > 1 and words[0] in NEGATIONS:
        return _negated(words[1:])
    if any(map(CHANGES_DIRECTION.fullmatch, words)):
        return None
    endings = ("_".join(words[start:]) for start in range(len(words)))
    return next((_FAMILIES[ending] for ending in endings if ending in _FAMILIES), None)


def _negated(words: list[str]) -> Mode | None:
    """As in scikit-learn. A neg_f1 or a neg_loss may well be that of the negative class."""
    if words[-1] in ("likelihood", "elbo"):
        return "min"
    return "max" if words != ["loss"] and usual_mode("_".join(words)) == "min" else None


def _words(metric: str) -> list[str]:
    """Without qualifiers, and without the numbers in top5, ndcg@10 or rouge2."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", metric).lower()
    words = [word if word in KNOWN else word.rstrip("0123456789") for word in re.findall(r"[^\W_]+", spaced)]
    return [word for word in words if word and not QUALIFIER.fullmatch(word)]
