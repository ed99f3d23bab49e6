"""A language model on the device: one answer as it comes, and then several prompts together.

It needs `pip install ".[generate]"`, and downloads the model from the Hugging Face Hub. To use a
copy that you have, name its folder.
"""

import argparse

import tilemac as tm

PROMPTS = ["Once upon a time", "The capital of France is", "One, two, three,"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", nargs="?", default="EleutherAI/pythia-14m", help="a name or a folder")
parser.add_argument("--device", default="model", help="sim measures cycles, and takes longer")
arguments = parser.parse_args()

with tm.open(arguments.device, config="transformer") as device:
    lm = tm.load_language_model(arguments.model, device=device)

    print(end=PROMPTS[0])
    alone = ""
    for text in lm.generate(PROMPTS[0], max_tokens=8):
        print(text, end="", flush=True)
        alone += text

    # The prompts share each read of the weights, and each gets the text that it would alone.
    with device.profile() as profile:
        steps = list(lm.generate_batch(PROMPTS, max_tokens=8))
    answers = ["".join(filter(None, pieces)) for pieces in zip(*steps, strict=True)]
    assert answers[0] == alone
    print(f"\n\nTogether, in {profile.submissions} submissions:")
    for prompt, answer in zip(PROMPTS, answers, strict=True):
        print(repr(prompt + answer))
