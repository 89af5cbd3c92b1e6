"""Reads a Unity project's saved files: scenes, prefabs, scripts, packages and ONNX models."""
