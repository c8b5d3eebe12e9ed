import torch

from nlvl.models.layers.ridge_projection import RidgeProjection
from nlvl.training.recipes import ridge

CPU = torch.device("cpu")


def test_a_videos_out_of_fold_maps_know_nothing_of_its_labels():
    torch.manual_seed(0)
    examples = [ridge.Example(torch.randn(20, 6), torch.tensor([[2.0, 9.0]]), torch.randn(1, 5)) for _ in range(10)]
    before = ridge.fit_maps(RidgeProjection(6, 5), examples)
    examples[3] = examples[3]._replace(spans=torch.tensor([[11.0, 19.0]]), sentences=torch.randn(1, 5))
    after = ridge.fit_maps(RidgeProjection(6, 5), examples)
    torch.testing.assert_close(before.get(3, CPU), after.get(3, CPU))
    assert not torch.allclose(before.get(4, CPU).clip_map, after.get(4, CPU).clip_map, atol=1e-4)
