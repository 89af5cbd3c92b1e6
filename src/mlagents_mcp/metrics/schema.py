"""The fields of TensorBoard's `Event` message that ML-Agents writes and we read."""

from functools import cache
from typing import Any

# Name, number, and a scalar type or one of these messages. A list stands for a repeated field.
_MESSAGES: dict[str, list[tuple[str, int, str | list[str]]]] = {
    "Event": [("wall_time", 1, "double"), ("step", 2, "int64"), ("summary", 5, "Summary")],
    "Summary": [("value", 1, ["Value"])],
    "Value": [("tag", 1, "bytes"), ("simple_value", 2, "float"), ("histo", 5, "Histogram"), ("tensor", 8, "Tensor")],
    "Histogram": [
        ("min", 1, "double"),
        ("max", 2, "double"),
        ("num", 3, "double"),
        ("sum", 4, "double"),
        ("sum_squares", 5, "double"),
    ],
    "Tensor": [("string_val", 8, ["bytes"])],
}


@cache
def event_class() -> Any:
    """Built at run time, because generated code is tied to one protobuf release."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="events.proto", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = schema.message_type.add(name=message_name)
        for name, number, kind in fields:
            label, item = (kinds.LABEL_REPEATED, kind[0]) if isinstance(kind, list) else (kinds.LABEL_OPTIONAL, kind)
            field = message.field.add(name=name, number=number, label=label)
            if item in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{item}"
            else:
                field.type = getattr(kinds, f"TYPE_{item.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Event"))
