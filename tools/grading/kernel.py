"""What runs inside the kernel, ahead of a student's notebook."""

import os
import sys

from IPython.core.interactiveshell import InteractiveShell


def prepare(shell: InteractiveShell, folders: list[str]) -> None:
    """Nothing is shown, ``exit()`` is only an error, and ``%%check`` runs a check."""

    def silence(_: object) -> None:
        # Anew for each cell, as IPython keeps all that is written to the stream that it found.
        sys.stdout = sys.stderr = open(os.devnull, "w", encoding="utf-8")  # noqa: SIM115

    def check(_: str, source: str) -> None:
        """It sees the notebook's names, and leaves its own there but replaces none."""
        names = dict(shell.user_ns)
        try:
            exec(source, names)
        finally:
            shell.user_ns.update(names | shell.user_ns)

    sys.path += folders
    sys.dont_write_bytecode = True
    shell.events.register("pre_run_cell", silence)
    shell.register_magic_function(check, "cell")
    shell.ast_node_interactivity = "none"
    shell.run_line_magic("xmode", "Minimal")
    vars(shell.display_pub)["publish"] = lambda *_, **__: None
    vars(shell)["ask_exit"] = sys.exit
