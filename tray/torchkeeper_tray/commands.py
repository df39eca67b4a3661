"""Runs torchkeeper's commands in a child, so that the tray never loads the rules, the history or the templates."""

import tempfile

from torchkeeper.system import children, files, paths


def output_of(*arguments: str, patience_s: float = 120) -> str:
    command = [paths.own_python(), "-m", "torchkeeper", *arguments]
    with tempfile.TemporaryFile() as output:
        with children.child(command, output=output, cwd=paths.home()) as process:
            process.wait(patience_s)
        output.seek(0)
        return files.decode_text(output.read())
