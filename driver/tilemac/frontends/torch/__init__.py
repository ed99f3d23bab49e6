"""`torch.compile(model, backend="tilemac")`: products on the device, and the rest in PyTorch."""
