"""Answer selection and span extraction: for each, the model, its loss and its metrics."""
