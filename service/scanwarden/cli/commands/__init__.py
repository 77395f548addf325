"""One module per command or command group.

Commands import their implementation when they run, so that `--help` loads no scientific library.
"""
