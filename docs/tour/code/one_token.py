"""What crosses to and from the device for each token, and what the engine reads for it."""

import tilemac as tm

with tm.open("sim", config="transformer") as device:
    model = tm.load_language_model("build/tiny-llama", device=device)
    pieces = model.generate("Once upon a time", max_tokens=3)
    for name in "the prompt", "a first token", "a later token":
        with device.profile() as profile:
            next(pieces)
        print(
            f"{name}: {profile.submissions} submission, {profile.bytes_to_device:,} bytes sent, "
            f"{profile.bytes_from_device:,} back"
        )
    print(f"it read {profile.bytes_read:,} bytes for {profile.macs:,} MACs")
    print(f"in {profile.cycles:,} cycles, using {profile.utilization:.1%} of the array")
