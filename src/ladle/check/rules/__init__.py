"""The rules. Each is a module with a `RULE`."""

from importlib import import_module

from ladle.check.rules.rule import Rule

_IDS = """
whole-read late-size-check uncapped-expansion unlimited-query offset-paging unchunked-in chunk-after-load all-pages
unbounded-fanout job-per-row unbounded-accumulator unbounded-cache unbounded-retry ignored-backpressure
inlined-payload silent-skip removed-bound unjudged-source
"""
RULES: dict[str, Rule] = {id: import_module(f"{__name__}.{id.replace('-', '_')}").RULE for id in _IDS.split()}
