"""Reading a clean CSV file of a million rows, and the whole of `vgmm fit` on a small one.

Give the folder of another checkout as an argument to time it too. Times are of the processor.
"""

import sys
import tempfile
import tomllib
from pathlib import Path

import pandas
from timing import clusters, fresh, heading, row

HERE = Path(__file__).resolve().parents[1]
OURS = "from {cli} import arguments, inputs, main"
READ = "inputs.rows_to_fit(arguments.parser().parse_args(['fit', path]))"


def seconds(checkout, imports, call, path):
    """The best of three times for a call in a new process."""
    entry = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["scripts"]["vgmm"]
    cli = entry.removesuffix(".main:main")
    script = f"""import sys, time
sys.path.insert(0, {str(checkout)!r})
{imports.format(cli=cli)}
path, start = {str(path)!r}, time.process_time()
{call.format(cli=cli)}
print(time.process_time() - start)"""
    return min(float(fresh("-c", script).split()[-1]) for _ in range(3))


def main():
    other = [Path(folder).resolve() for folder in sys.argv[1:2]]
    heading("Task", "Seconds", "To pandas.read_csv", *(f"To {folder.name}" for folder in other))
    values, labels = clusters(1_000_000, 4, 3, apart=4)
    table = pandas.DataFrame(values, columns=list("abcd"))
    files = {
        "1,000,000 x 4, three decimals and a label": table.round(3).assign(
            label=[f"kind {label}" for label in labels]
        ),
        "1,000,000 x 4, all digits": table,
    }
    with tempfile.TemporaryDirectory() as folder:
        for task, frame in files.items():
            frame.to_csv(path := Path(folder) / "rows.csv", index=False)
            ours, *theirs = (seconds(checkout, OURS, READ, path) for checkout in [HERE, *other])
            plain = seconds(HERE, "import pandas", "pandas.read_csv(path)", path)
            row(task, f"{ours:.2f}", *(f"{ours / each:.2f}" for each in [plain, *theirs]))
    whole, small = f"{OURS}; main.main(['fit', path])", HERE / "examples/data/faithful.csv"
    ours, *theirs = (seconds(checkout, "", whole, small) for checkout in [HERE, *other])
    row("vgmm fit faithful.csv", f"{ours:.2f}", "", *(f"{ours / each:.2f}" for each in theirs))


if __name__ == "__main__":
    main()
