"""Files in the shape of the trainer's checkpoints, made without torch."""

import io
import pickle
import struct
import zipfile


class LongStorage:
    pass


def _rebuild_tensor_v2():
    pass


class _Tensor:
    def __init__(self, *shape):
        self.shape = shape

    def __reduce__(self):
        return _rebuild_tensor_v2, (LongStorage(), 0, self.shape)


class _Pickler(pickle.Pickler):
    def persistent_id(self, value):
        return ("storage", LongStorage, "0") if isinstance(value, LongStorage) else None


def weights_bytes(step, hidden_units=32, num_layers=2, label=""):
    layers = {
        f"network_body._body_endoder.seq_layers.{2 * n}.weight": _Tensor(hidden_units, 4) for n in range(num_layers)
    }
    index, file = io.BytesIO(), io.BytesIO()
    _Pickler(index, 2).dump({"Policy": layers, "global_step": {"_GlobalSteps__global_step": _Tensor(1)}})
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo("checkpoint/data.pkl"), index.getvalue())
        archive.writestr(zipfile.ZipInfo("checkpoint/data/0"), struct.pack("<q", step) + label.encode().ljust(2000))
    return file.getvalue()


def model_bytes(template, label):
    """The template with a doc string, so that no two are alike."""
    text = label.encode()[-100:]
    return template + b"\x32" + bytes([len(text)]) + text
