"""One module per topic, each with a list `CASES`. A new module is found without being listed."""

import importlib
import pkgutil

from ..case import Case


def cases_by_topic() -> dict[str, dict[str, Case]]:
    topics = {}
    for module in pkgutil.iter_modules(__path__):
        cases = importlib.import_module(f"{__name__}.{module.name}").CASES
        topics[module.name] = {case.name: case for case in cases}
        if len(topics[module.name]) != len(cases):
            raise ValueError(f"topic {module.name!r} has two cases of the same name")
    return topics
