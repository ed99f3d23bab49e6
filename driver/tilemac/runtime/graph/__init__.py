"""Running graphs: those of models and convolutions, and those that copy a DeviceArray."""
