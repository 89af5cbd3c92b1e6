"""All knowledge of mlagents-learn: finding it, its arguments, configs, console and result folders."""
