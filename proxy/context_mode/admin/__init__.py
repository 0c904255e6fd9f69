"""What an operator can see and do, with no HTTP in it.

Each area has a module of actions and a `*_types` module of answers, which the command line reads too. In an answer,
times are Unix seconds and costs are US dollars. `admin` wires the areas to one engine.
"""
