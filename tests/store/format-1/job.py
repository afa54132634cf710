def fit(params, seed, context):
    (context.artifacts / "weights.txt").write_text(f"{params['width']} {seed}")
    for epoch in (1, 2):
        score = params["width"] / 10 + params["lr"] * epoch / 10
        yield {"dev": {"accuracy": score}, "test": {"accuracy": [score, seed / 10, 1]}}
