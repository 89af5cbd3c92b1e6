"""Scenes, prefabs, packages and ONNX signatures."""
