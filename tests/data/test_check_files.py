import numpy as np


def test_each_problem_is_named_with_its_line(nlvl, make_set):
    broken = ["missing", "empty", "nan", "wide", "short", "garbled"]
    rows = [("ok", 1, 5, "x"), ("ok", 5, 1, "x"), ("ok", 2, 2, "x"), ("ok", 1, 99, "x"), ("ok", 1, 5, "")]
    root = make_set({"train": [*rows, *((video, 1, 5, "x") for video in broken)], "test": [("ok", 1, 5, "x")]})
    features = root / "features"
    (features / "missing.npy").unlink()
    (features / "garbled.npy").write_bytes(b"not an array")
    arrays = {"empty": np.zeros((0, 6)), "nan": np.full((20, 6), np.nan), "wide": np.ones((20, 7))}
    for video, array in (arrays | {"short": np.ones((4, 6))}).items():
        np.save(features / f"{video}.npy", array)
    result = nlvl("check", root / "train.csv", "--features", features, "--json")
    assert (result.code, result.json["total"]) == (1, 11)
    assert {problem["line"]: problem["kind"] for problem in result.json["problems"]} == {
        2: "shared_video",
        3: "reversed_span",
        4: "empty_span",
        5: "span_past_end",
        6: "bad_query",
        7: "missing_features",
        8: "empty_features",
        9: "non_finite_features",
        10: "wrong_width",
        11: "row_count",
        12: "unreadable_features",
    }
    assert f"{root / 'train.csv'}:3: ok#1: starts at 5 s" in nlvl("check", root).out


def test_a_clean_set_has_no_problems(nlvl, shapes):
    result = nlvl("check", shapes, "--json")
    assert (result.code, result.json["problems"]) == (0, [])
