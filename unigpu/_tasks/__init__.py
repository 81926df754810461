"""Tasks: Python functions whose device work is tracked, run on a pool of streams.

The main thread can be interrupted anywhere, by an exception from a signal handler. So it never
changes the graph of tasks, or starts or joins a `Thread`. It makes only single steps that are
whole in themselves, such as an append, and hands anything longer to `run_uninterrupted`.
"""
