"""MMN written straight from its equations, at full size and with no regard for speed.

It reads the weights of the fast model and shares no code with it.
"""

import torch
from torch.nn import functional as F


def full_size(text, length):
    extra = length - text.mask.shape[1]
    return F.pad(text.vectors, (0, 0, 0, extra)), *(F.pad(field, (0, extra)) for field in text[1:])


def bilinear(weights, X, Y, form):
    """Eq. 2, before the bias and tanh."""
    if form == "rank-one":
        return (X @ weights.p1[:, None]) @ (Y @ weights.p2[:, None]).mT
    if form == "scalar":
        return X * (weights.p1 @ weights.p2) @ Y.mT
    return X @ torch.diag(1 + weights.w) @ Y.mT


def b_s(model):
    return model.similarity.b_s if model.settings.position_bias else 0


def slot(side_by_side, pool):
    """Eq. 4-5. The pool is (B, l, tokens, d)."""
    matrices = side_by_side.split(pool.shape[2], 1)
    return sum(matrix @ sentence for matrix, sentence in zip(matrices, pool.unbind(1), strict=True))


def top_k(S, real, k):
    """Eq. 8-9: k x n."""
    ranked = S.masked_fill(~real, -torch.inf).sort(1, descending=True).values
    ranked = ranked.masked_fill(ranked.isinf(), 0)
    return F.pad(ranked, (0, 0, 0, k))[:, :k]


def row_step(weights, M, M_0, S, Y, real, hop, k):
    """Eq. 10-14. `k` is None for uniform attention."""
    if k is None:
        z = torch.zeros_like(M[:, :, 0])
    else:
        z = torch.tanh((M + (weights.w_p[hop] @ top_k(S, real, k))[:, None]) @ weights.w_a + weights.b_a)
    exp = z.exp() * real[:, :, 0]
    alpha = exp / exp.sum(1, keepdim=True)
    y = (Y @ weights.w_y)[:, None]
    A = torch.stack([M * y, (M - y).abs(), M * M_0, (M - M_0).abs()], 2)  # (B, m, 4, n)
    context = (alpha[:, :, None, None] * A).sum(1)
    return F.relu(weights.W @ context + weights.b) * real


def final_memory(model, batch, S, X, Y, real):
    settings, weights = model.settings, model.memory
    if settings.init == "pools":
        X_s = slot(model.slots.V, batch.pools.table[batch.pools.questions[batch.owner]])
        Y_s = slot(model.slots.U, batch.pools.table[batch.pools.answers])
        form = "scalar" if settings.similarity == "scalar" else "rank-one"
        M_0 = torch.tanh(bilinear(model.similarity, X_s, Y_s, form) + b_s(model)) * real
    else:
        M_0 = S if settings.init == "similarity" else model.noise * real
    M = M_0
    for hop in range(settings.hops):
        if settings.refine == "direct":
            M = F.relu((M * M_0 + S) @ weights.W + weights.b) * real
        if settings.refine in ("both", "rows"):
            k = settings.k_q if settings.attention in ("both", "rows") else None
            M = row_step(weights.rows, M, M_0, S, Y, real, hop, k)
        if settings.refine in ("both", "columns"):
            k = settings.k_a if settings.attention in ("both", "columns") else None
            M = row_step(weights.columns, M.mT, M_0.mT, S.mT, X, real.mT, hop, k).mT
    return M


def transcribed(model, batch):
    """Each pair's log odds of being right."""
    settings = model.settings
    X, rows, question_ids, rarity = full_size(batch.question.take(batch.owner), settings.question_length)
    Y, columns, answer_ids, _ = full_size(batch.answer, settings.answer_length)
    real = rows[:, :, None] & columns[:, None]
    product = bilinear(model.similarity, X, Y, settings.similarity)
    if settings.exact_match:
        product = product + model.exact * (question_ids[:, :, None] == answer_ids[:, None])
    match = S = torch.tanh(product + b_s(model)) * real
    if settings.refine != "none":
        M = final_memory(model, batch, S, X, Y, real)
        match = (1 + settings.gate * model.memory.gamma * M) * S if settings.residual else M * S  # Eq. 1
    return predict(model.head, match, real, X, Y, rarity)


def predict(head, match, real, X, Y, rarity):
    settings, rows, columns = head.settings, real[:, :, 0], real[:, 0]

    def row_maxima(matrix):
        return matrix.masked_fill(~real, -torch.inf).max(2).values.masked_fill(~rows, 0)

    s = head.dropout(row_maxima(match))  # Eq. 16
    if settings.token_weights:
        score = (s * (X @ head.by_vector + head.by_rarity * rarity + head.by_default)).sum(1)
    else:
        log_p = (s @ head.alpha.T).log_softmax(1)  # Eq. 17
        score = log_p[:, 1] - log_p[:, 0]
    length = columns.sum(1).to(X.dtype)
    if settings.lead_match:
        fading = (-torch.arange(Y.shape[1], dtype=X.dtype) / 6).exp()
        score = score + head.lead * (rarity * row_maxima(match * fading)).sum(1)
    if settings.length_feature:
        score = score + head.length * length.log()
    if settings.answer_prior:
        score = score + (Y @ head.prior).sum(1) / length.sqrt()
    if settings.question_type:
        opening = torch.cat([X[:, 0], X[:, 1]], 1)
        score = score + 2 * torch.einsum("bi,ij,bnj->b", opening, head.expects, Y[:, :, :32]) / length.sqrt()
    if settings.reader:
        best = match.masked_fill(~real, -torch.inf).max(1).values.masked_fill(~columns, 0)
        score = score + read(head.reader, Y, best, columns)
    return score


def read(reader, Y, best, columns):
    linear = reader.window.linear
    tokens = torch.cat([reader.narrow(Y), best[..., None]], 2)
    states = F.conv1d(tokens.mT, linear.weight.unflatten(1, (3, -1)).mT, linear.bias, padding=1)
    return reader.score(states.masked_fill(~columns[:, None], -torch.inf).max(2).values)[:, 0]
