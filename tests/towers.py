"""Tiny CLIP-family models with random weights, saved as a user's own would be."""

import json

import torch

WORDS = "the red green blue square cross triangle moves left right up down a"
SIZES = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 64}


def save_towers(folder, kind="siglip"):
    import transformers as hub

    torch.manual_seed(0)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[MASK]", *WORDS.split(), "[SEP]"]
    text = SIZES | {"vocab_size": len(tokens), "max_position_embeddings": 16, "bos_token_id": 2, "pad_token_id": 0}
    text["eos_token_id"] = len(tokens) - 1
    vision = SIZES | {"image_size": 32, "patch_size": 8}
    if kind == "siglip":
        model = hub.SiglipModel(hub.SiglipConfig(text_config=text, vision_config=vision))
    elif kind == "clip":
        model = hub.CLIPModel(hub.CLIPConfig(text_config=text, vision_config=vision, projection_dim=32))
    else:
        vision |= {"num_frames": 2, "mit_hidden_size": 32, "mit_intermediate_size": 32, "mit_num_attention_heads": 2}
        model = hub.XCLIPModel(hub.XCLIPConfig(text_config=text, vision_config=vision, projection_dim=32))
    model.save_pretrained(folder)
    hub.BertTokenizer({token: index for index, token in enumerate(tokens)}).save_pretrained(folder)
    size = {"height": 32, "width": 32} if kind == "siglip" else {"shortest_edge": 32}
    processor = {"size": size, "crop_size": 32, "resample": 3, "image_mean": [0.4, 0.5, 0.6], "image_std": [0.3] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return folder
