"""Each run in a process and a working folder of its own, with a note of what it touched. No Ray is needed here.

A worker's `Runner` writes a request into an attempt's folder and has the node's `fork_server` fork a process for it.
That process (`run_process`) leaves its output, epochs, checkpoints and outcome in the folder, and the `Attempt`
that supervises it turns them into events.
"""
