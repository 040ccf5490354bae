"""What runs inside the kernel, ahead of a student's notebook."""

import os
import sys

from IPython.core.interactiveshell import InteractiveShell


def prepare(shell: InteractiveShell, folders: list[str]) -> None:
    """Nothing is shown, and ``exit()`` is only an error."""

    def silence(_: object) -> None:
        # Anew for each cell, as IPython keeps all that is written to the stream that it found.
        sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115

    sys.path += folders
    sys.dont_write_bytecode = True
    shell.events.register("pre_run_cell", silence)
    shell.ast_node_interactivity = "none"
    shell.run_line_magic("xmode", "Minimal")
    vars(shell.display_pub)["publish"] = lambda *_, **__: None
    vars(shell)["ask_exit"] = sys.exit
