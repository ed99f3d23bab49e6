"""A vision transformer under torch.compile on the RTL: `make bench-vit` rewrites its figures.

The model comes from the Hugging Face Hub. The photograph is scikit-image's Chelsea the cat, by
Stefan van der Walt (CC0).
"""

import argparse
import time
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image
from transformers import ViTForImageClassification

import tilemac as tm

from .run import markdown, write_section

PAGE = Path(__file__).parents[1] / "docs" / "compile.md"
MODEL = "google/vit-base-patch16-224"


def photograph(side: int) -> torch.Tensor:
    """As the model's own preprocessor gives it: stretched to a square, and from -1 to 1."""
    image = Image.fromarray(skimage.data.chelsea()).resize((side, side), Image.Resampling.BILINEAR)
    return torch.from_numpy(np.float32(image) / 127.5 - 1).permute(2, 0, 1)[None].contiguous()


@torch.no_grad()
def measure(uri: str) -> dict[str, str]:
    """The figures by their labels. A wrong result is an error, not a figure."""
    model = ViTForImageClassification.from_pretrained(MODEL).eval()
    pixels = photograph(model.config.image_size)
    theirs = model(pixels).logits
    with tm.open(uri, config="transformer") as device:
        options = {"device": device, "precision": "int8"}
        fast = torch.compile(model, backend="tilemac", fullgraph=True, options=options)
        start = time.process_time()
        with device.profile() as profile:
            ours = fast(pixels).logits
        seconds, uri = time.process_time() - start, device.uri
    if (top := int(ours.argmax())) != theirs.argmax():
        raise AssertionError(f"the top class is {top}, and PyTorch's is {theirs.argmax()}")
    figures = {"Submissions": f"{profile.submissions}", "MACs": f"{profile.macs:,}"}
    if profile.cycles is None:
        figures["Estimated cycles"] = f"{profile.estimated_cycles:,}"
    else:
        figures |= {"Cycles": f"{profile.cycles:,}", "Utilisation": f"{profile.utilization:.1%}"}
    cosine = torch.cosine_similarity(ours, theirs).item()
    return figures | {
        "Top class, which is PyTorch's": f"{top}, {model.config.id2label[top]}",
        "Cosine similarity to PyTorch's logits": f"{cosine:.4f}",
        f"CPU seconds to compile and run on `{uri}`": f"{seconds:.0f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="sim")
    print(text := markdown(["", "ViT-Base"], measure(parser.parse_args().device).items()))
    write_section(PAGE, "vit", text)


if __name__ == "__main__":
    main()
