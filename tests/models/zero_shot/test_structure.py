import pytest
import torch
from torch.nn import functional as F

from nlvl.models.zero_shot.structure import EDGE_REACH_SECONDS, measure_structure


@pytest.mark.parametrize(("num_clips", "longest", "clip_seconds"), [(37, 10, 2.0), (9, 9, 1.0), (3, 3, 8.0), (2, 2, 1)])
def test_the_banded_measures_agree_with_their_definitions(num_clips, longest, clip_seconds):
    clips = F.normalize(torch.randn(2, num_clips, 16, generator=torch.Generator().manual_seed(0)), dim=2)
    structure = measure_structure(clips, clip_seconds, longest)
    reach = min(round(EDGE_REACH_SECONDS / clip_seconds), num_clips)
    for video, deviations in enumerate(F.normalize(clips - clips.mean(dim=1, keepdim=True), dim=2)):
        for edge in range(1, num_clips):
            before = deviations[max(0, edge - reach) : edge]
            after = deviations[edge : edge + reach]
            expected = [
                1 - F.cosine_similarity(before.sum(dim=0), after.sum(dim=0), dim=0),
                1 - (before @ after.T).max(),
            ]
            found = [measure[video, edge] for measure in (structure.novelty, structure.scene_changes)]
            torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)
        for first in range(num_clips):
            lengths = range(1, min(longest, num_clips - first) + 1)
            expected = torch.stack([deviations[first : first + length].mean(dim=0).norm() for length in lengths])
            torch.testing.assert_close(structure.cohesion[video, first, : len(lengths)], expected, atol=1e-2, rtol=0)
            others = range(first - reach, first + reach + 1)
            cosines = [deviations[first] @ deviations[one] if 0 <= one < num_clips else -torch.inf for one in others]
            torch.testing.assert_close(structure.neighbours[video, first], torch.tensor(cosines), atol=1e-5, rtol=0)


def test_the_noise_of_a_still_picture_makes_no_edges():
    noise = torch.randn(1, 30, 16, generator=torch.Generator().manual_seed(0))
    structure = measure_structure(F.normalize(1 + noise / 1000, dim=2), 2.0, 30)
    assert structure.scene_changes[:, 1:].std() < 0.01
    assert structure.cohesion.max() < 0.1
