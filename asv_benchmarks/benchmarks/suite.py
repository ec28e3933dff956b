"""The asv suite: one class per topic, with its cases as the parameter."""

from typing import ClassVar

from .case import Case, Unavailable
from .cases import cases_by_topic


class _Topic:
    cases: ClassVar[dict[str, Case]]
    param_names = ("case",)
    timeout = 900
    repeat = (1, 5, 10.0)  # asv makes the data again for each repeat.

    def setup(self, name: str) -> None:
        case = self.cases[name]
        try:
            self.data = case.make_data(1.0)
            self.call = case.ours(self.data)
        except (Unavailable, ModuleNotFoundError) as error:
            if "tamfast" in (getattr(error, "name", None) or ""):
                raise
            raise NotImplementedError(error) from error  # asv's signal to skip.

    def time_call(self, name: str) -> None:
        self.call.run()

    def peakmem_call(self, name: str) -> None:
        self.call.run()

    def track_error(self, name: str) -> float:
        answer = self.call.answer(self.call.run())
        return float(self.cases[name].accuracy.measure(self.data, answer))


globals().update(
    (topic.title(), type(topic.title(), (_Topic,), {"cases": cases, "params": [list(cases)]}))
    for topic, cases in cases_by_topic().items()
)
