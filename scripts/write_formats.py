"""Write a small run of every kind, as this release stores it, into a new folder of tests/formats.

Run it once for each format version, where /mnt may be written to:

    unshare -rm sh -c 'mount -t tmpfs none /mnt && python -m scripts.write_formats tests/formats/v2'
"""

import os
import random
import shutil
import sys
from pathlib import Path

import soundfile

from earvox.cli import main
from earvox.miniature.speech import RATE, speak
from earvox.models import shapes
from earvox.pipelines.cluster import PRIVATE, QUIET

HOME = Path("/mnt")  # Runs name their inputs by absolute paths.
BRIEF = "--updates 2 --batch-size 2 --workers 1 --zero 0 --loggers csv"
COMMANDS = [
    "synthesize /mnt/audio --model miniature --to de --out /mnt/chains",
    f"train /mnt/chains --rank 1 --candidates 1 {BRIEF} --out /mnt/trained",
    f"train-policy /mnt/chains --llm miniature --rank 1 {BRIEF} --out /mnt/bestow",
    "sweep /mnt/audio --adapter base,/mnt/trained --allow-trained-on --to de --values=0,2"
    " --no-comet --out /mnt/sweep",
]


def shrink() -> None:
    """In every process. The files state their shapes, so they open without this."""
    tiny = shapes.ReaderShape(width=8, layers=1, heads=2, feed_forward=8)
    encoder = shapes.SIZES["small"].encoder | {"hidden_size": 8, "intermediate_size": 8}
    encoder |= {"num_hidden_layers": 1, "subsampling_conv_channels": 4}
    shapes.SIZES["small"] = shapes.Size(encoder, tiny, tiny)


def write(folder: Path) -> None:
    (HOME / "audio").mkdir()
    rng = random.Random(1)
    for name in "abc":
        soundfile.write(path := HOME / f"audio/{name}.ogg", speak(rng, 1).samples, RATE)
        os.utime(path, (0, 0))
    os.environ |= PRIVATE | QUIET
    import ray

    ray.init("local", include_dashboard=False, runtime_env={"worker_process_setup_hook": shrink})
    shrink()
    for command in COMMANDS:
        main(command.split())
    unneeded = shutil.ignore_patterns("*.html", "*.png", "*.pdf", "*.svg", ".lock", "logs", "*.md")
    shutil.copytree(HOME, folder, ignore=unneeded)
    (folder / "commands.txt").write_text("\n".join(COMMANDS) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
