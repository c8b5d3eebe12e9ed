"""A generated data set of talks, in which only the words tell when each topic comes up."""

import numpy as np
from srt_files import srt

# What is said, and a query for it.
TOPICS = [
    ("Knead the dough and bake the bread.", "baking bread"),
    ("Parents get twelve weeks of paid leave.", "parental leave"),
    ("Jupiter is the largest planet.", "the planet Jupiter"),
    ("Change the oil in your car every year.", "car oil change"),
    ("The goalkeeper saved a penalty.", "a goalkeeper's save"),
    ("Tune the strings of your guitar.", "tuning a guitar"),
]
SECONDS_PER_TOPIC = 8
DURATION = SECONDS_PER_TOPIC * len(TOPICS)


def write_talks(root, num_videos, feature_dim=None):
    """Writes {split: number of videos} as CSV and SRT files, and with a dim, features that are noise."""
    rng = np.random.default_rng(0)
    (root / "transcripts").mkdir(parents=True)
    for split, count in num_videos.items():
        lines = ["video,start,end,query,video_duration"]
        for video in (f"{split}{number}" for number in range(count)):
            cues = []
            for place, topic in enumerate(rng.permutation(len(TOPICS))):
                start = place * SECONDS_PER_TOPIC
                said, query = TOPICS[topic]
                cues.append((start, start + SECONDS_PER_TOPIC, said))
                lines.append(f"{video},{start},{start + SECONDS_PER_TOPIC},{query},{DURATION}")
            (root / "transcripts" / f"{video}.srt").write_text(srt(cues))
            if feature_dim:
                (root / "features").mkdir(exist_ok=True)
                np.save(root / "features" / f"{video}.npy", rng.normal(size=(DURATION // 2, feature_dim)))
        (root / f"{split}.csv").write_text("\n".join(lines))
    return root
