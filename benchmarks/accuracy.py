"""Trains whatever the accuracy tables of docs/benchmarks.md still lack, and rewrites those tables."""

import argparse
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.tables import METRICS, cell, table, train
from feature_extraction.files import write_text
from nlvl.evaluation import evaluate
from nlvl.inference.model_folder import MODEL_FILE

DOC = Path(__file__).parents[1] / "docs" / "benchmarks.md"
SETS = ("cooking", "charades-clip")


@dataclass(frozen=True)
class System:
    folder: str
    title: str
    overrides: tuple[str, ...] = ()
    seeds: int = 3


DEFAULT = System("vslnet_plus", "**`vslnet_plus`**")
SYSTEMS = (
    System("blind", "`vslnet_plus`, video-blind twin", ("model.blind=true",)),
    System("vslbase", "`vslbase`", ("model=vslbase",)),
    System("vslnet", "`vslnet`", ("model=vslnet",)),
    DEFAULT,
)
ONE_SCORER = "model.scorers=1"
ABLATIONS = tuple(
    System(folder, f"{title} (`{overrides or ONE_SCORER}`)", (ONE_SCORER, *overrides.split()), 1 if overrides else 3)
    for folder, title, overrides in (
        ("one-scorer", "one scorer", ""),
        ("no-closed-form", "… and no closed-form match", "model.closed_form=false"),
        ("no-learned", "… and no learned match", "model.learned_match=false recipe.contrast_weight=0"),
        ("no-contrast", "… and no contrastive loss", "recipe.contrast_weight=0"),
        ("no-pyramid", "… and no pyramid", "model.levels=0"),
        ("no-edits", "… and no augmentation", "recipe.crop=0 recipe.stretch=0 recipe.mix=0"),
        ("no-negatives", "… and no negative queries", "recipe.negatives=0 recipe.cut=0"),
        ("no-sub-row", "… and whole rows only", "model.sub_row=false"),
        ("no-expected-iou", "… and likeliest span", "model.expected_iou=false"),
    )
)
# The VSLNet authors' PyTorch code on the same splits, one seed each. It is not run from here.
AUTHORS = {
    "cooking": {
        "authors' VSLNet, its defaults": (24.0, 14.8, 7.4, 17.1),
        "authors' VSLNet, lr 1e-3 for 50 epochs": (44.5, 33.2, 19.2, 32.6),
    },
    "charades-clip": {"authors' VSLNet, its defaults": (52.7, 35.4, 16.7, 35.8)},
}


def runs_of(out: Path, name: str, system: System) -> list[Path]:
    return [out / name / system.folder / f"seed{seed}" for seed in range(system.seeds)]


def train_missing(data: Path, out: Path, jobs: int) -> None:
    environment = os.environ | {"OMP_NUM_THREADS": str(max(1, (os.cpu_count() or 1) // jobs))}
    waiting = []
    for name, system in ((name, system) for name in SETS for system in SYSTEMS + ABLATIONS):
        glove = data / name / "glove.txt"
        published = system.folder in ("vslbase", "vslnet")
        text = [f"text.glove={json.dumps(str(glove))}"] if published and glove.exists() else []
        for seed, run in enumerate(runs_of(out, name, system)):
            if not (run / MODEL_FILE).exists():
                waiting.append((data / name, run, [*system.overrides, *text, f"seed={seed}"]))
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(lambda job: train(*job, env=environment), waiting))


def results(out: Path, name: str, system: System, split: str) -> list[dict]:
    """The scores of a system's finished runs. Each run keeps its own."""
    paths = [run / f"scores-{split}.json" for run in runs_of(out, name, system) if (run / MODEL_FILE).exists()]
    for path in paths:
        if not path.exists():
            write_text(path, json.dumps(evaluate(path.parent, split, shuffle_rows=system is DEFAULT).to_json()))
    return [json.loads(path.read_text()) for path in paths]


def test_table(out: Path, name: str) -> str:
    found = {system.title: results(out, name, system, "test") for system in SYSTEMS}
    default = found[DEFAULT.title]
    rows = {
        "floor: the best constant span": [run["floor"] for run in default[:1]],
        **{title: [dict(zip(METRICS, figures))] for title, figures in AUTHORS[name].items()},
        **found,
        "`vslnet_plus`, rows shuffled": [run["shuffled"] for run in default],
    }
    cells = [[title, str(len(runs)), *(cell(runs, metric) for metric in METRICS)] for title, runs in rows.items()]
    return table([f"`{name}`, test", "runs", *METRICS.values()], cells)


def ablation_table(out: Path) -> str:
    columns = [(name, metric) for name in SETS for metric in ("r1@0.7", "miou")]
    rows = [
        [system.title, *(cell(results(out, name, system, "val"), metric) for name, metric in columns)]
        for system in (DEFAULT, *ABLATIONS)
    ]
    return table(["validation", *(f"`{name}` {METRICS[metric]}" for name, metric in columns)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the folders {' and '.join(SETS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/benchmark"), help="where runs are kept and looked for")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--no-train", action="store_true", help="tabulate the finished runs only")
    arguments = parser.parse_args()
    if absent := [name for name in SETS if not (arguments.data / name).is_dir()]:
        parser.error(f"{arguments.data} has no folder {' or '.join(absent)}")
    if not arguments.no_train:
        train_missing(arguments.data, arguments.out, arguments.jobs)
    tables = {
        "test": "\n\n".join(test_table(arguments.out, name) for name in SETS),
        "ablation": ablation_table(arguments.out),
    }
    marked = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    write_text(DOC, marked.sub(lambda match: f"{match[1]}{tables[match[2]]}\n{match[3]}", DOC.read_text("utf-8")))
    print(*tables.values(), sep="\n\n")
