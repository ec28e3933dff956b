"""A dense Lasso path by adelie, which needs NumPy 1 and so runs in its own environment."""

import json
import sys
from pathlib import Path

import adelie
import numpy as np
from compare.timing import best_time


def main(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text())
    X, y, alpha = (
        np.fromfile(folder / name).reshape(request["shapes"][name], order="F")
        for name in ("X", "y", "alpha")
    )

    def timed(n_threads: int) -> tuple[float, adelie.state.base]:
        options = {"early_exit": False, "progress_bar": False, "n_threads": n_threads}
        return best_time(
            lambda: adelie.grpnet(X, adelie.glm.gaussian(y), lmda_path=alpha, **options),
            request["budget"],
        )

    seconds, state = min(map(timed, {1, request["options"]["threads"]}), key=lambda run: run[0])
    answer = np.column_stack([state.betas.toarray(), state.intercepts])
    answer.ravel(order="F").tofile(folder / "answer")
    (folder / "reply.json").write_text(json.dumps({"seconds": seconds, "shape": answer.shape}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
