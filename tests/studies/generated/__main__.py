"""Check data from generated models: ``python -m tests.studies.generated``.

Each result is appended to a file in the folder, so a run that was stopped goes on where it was, and
shards may run side by side. Empty the folder after a change to the code.
"""

import argparse
import json
import logging
from pathlib import Path

from tests.studies.generated.trial import case_of, checked, summary, trial


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=2000, help="run the seeds below this")
    parser.add_argument("--shard", default="0/1", help="i/k runs every kth seed, from i")
    parser.add_argument("--folder", type=Path, default=Path("build/generated"))
    parser.add_argument("--show", type=int, metavar="SEED", help="print one recipe and its check")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    if options.show is not None:
        recipe, arguments = case_of(options.show)
        print(recipe, flush=True)
        print(checked(recipe, arguments, options.show))
        return
    first, step = map(int, options.shard.split("/"))
    options.folder.mkdir(parents=True, exist_ok=True)
    done = _read(options.folder)
    with (options.folder / f"{first}-of-{step}.jsonl").open("a") as file:
        for seed in range(first, options.models, step):
            if seed not in done:
                print(json.dumps(trial(seed)), file=file, flush=True)
    records = [x for seed, x in sorted(_read(options.folder).items()) if seed < options.models]
    _report(records)


def _read(folder: Path) -> dict[int, dict]:
    lines = [line for path in folder.glob("*.jsonl") for line in path.read_text().splitlines()]
    return {record["seed"]: record for record in map(json.loads, lines)}


def _report(records: list[dict]) -> None:
    table = summary(records)
    print(table.to_string())
    worst = table["uniformity p"].fillna(1).idxmin()
    adjusted = min(1, len(table) * table["uniformity p"].min())
    print(f"\nLeast uniform: {worst}, with p = {adjusted:.3f} after Bonferroni's correction.")
    print(f"{sum(x['seconds'] for x in records) / len(records):.2f} CPU seconds for each model.")
    for record in records:
        if record["ending"] != "checked":
            print(f"Seed {record['seed']}, {record['ending']}: {record['detail']}")
        for warning in record.get("warnings", ()):
            print(f"Seed {record['seed']}, warning: {warning}")


if __name__ == "__main__":
    main()
