"""MMN (Wu, Mu, Thiyagalingam and Goulermas, 2023). Names and equation numbers are the paper's.

Start at `Mmn.forward` in selection.py, or `MmnSpan.forward` in span.py.

    Eq. 2, 4-5     similarity.py   S, and M_0 from the pools
    Eq. 8-15, 1    memory.py       M_1 .. M_T, and F
    Eq. 16-17      head.py         an answer's score
    Eq. 6-7        span.py         a span's start and end

The pool search (Eq. 3) and the losses (Eq. 18-19) have no weights, and are part of study.qa.
"""
