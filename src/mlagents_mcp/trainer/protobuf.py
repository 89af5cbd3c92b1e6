"""Builds classes for the protobuf messages that we read, since generated code is tied to one protobuf release."""

from typing import Any, Literal

Messages = dict[str, list[tuple[str, int, str | list[str]]]]
"""Each message's fields: name, number, and a scalar type or another message. A list stands for a repeated field."""


def message_classes(messages: Messages, syntax: Literal["proto2", "proto3"]) -> dict[str, Any]:
    """Returns a class for each message, by name."""
    from google.protobuf import descriptor_pb2, message_factory

    kinds = descriptor_pb2.FieldDescriptorProto
    schema = descriptor_pb2.FileDescriptorProto(name="messages.proto", syntax=syntax)
    for message_name, fields in messages.items():
        message = schema.message_type.add(name=message_name)
        for name, number, kind in fields:
            label, item = (kinds.LABEL_REPEATED, kind[0]) if isinstance(kind, list) else (kinds.LABEL_OPTIONAL, kind)
            field = message.field.add(name=name, number=number, label=label)
            if item in messages:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".{item}"
            else:
                field.type = getattr(kinds, f"TYPE_{item.upper()}")
    return message_factory.GetMessages([schema])
