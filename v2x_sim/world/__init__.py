"""Scenarios, and the worlds that generate their link quality as a sequence of `LinkChunk`.

`base.py` defines the two interfaces: a `Scenario` holds the validated keys of a study, and builds a
`World`. The built-in kinds are `synthetic/` (scripted means), `trace.py` (measured beam powers),
`road/` (geometry and mobility) and `exported.py` (replay of an exported run).
"""
