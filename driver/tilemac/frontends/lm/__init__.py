"""Language models: a checkpoint from Hugging Face, traced as NumPy, and decoded on the device."""
