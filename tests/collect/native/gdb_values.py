"""Run inside gdb: write the variables of the stopped program's native frames, in a report's notation."""

import json

import gdb

SCALARS = (gdb.TYPE_CODE_INT, gdb.TYPE_CODE_CHAR, gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_ENUM, gdb.TYPE_CODE_FLT)
STRUCTS = (gdb.TYPE_CODE_STRUCT, gdb.TYPE_CODE_UNION)


def code(value):
    return value.type.strip_typedefs().code


def text(value):
    if value.is_optimized_out or "synthetic" in str(value):
        return None
    if code(value) == gdb.TYPE_CODE_REF:
        return hex(int(value.referenced_value().address))
    if code(value) == gdb.TYPE_CODE_PTR:
        return hex(int(value))
    if code(value) == gdb.TYPE_CODE_FLT:
        return float(value)
    if code(value) in (gdb.TYPE_CODE_BOOL, gdb.TYPE_CODE_ENUM) and not str(value).startswith("("):
        return str(value).rpartition("::")[2]
    return str(int(value)) if code(value) in SCALARS else None


def members(value):
    for field in value.type.strip_typedefs().fields() if code(value) in STRUCTS else ():
        if field.is_base_class or not field.name:
            yield from members(value[field])
        elif hasattr(field, "bitpos") and not field.name.startswith("_"):
            yield field.name, value[field]


def flattened(name, value):
    yield name, value
    link = "->" if code(value) == gdb.TYPE_CODE_PTR else "."
    if code(value) in (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF):
        value = value.referenced_value()
    yield from ((name + link + inner, member) for inner, member in members(value))


def variables(frame):
    found, seen, block = {}, set(), frame.block()
    while True:
        for symbol in block:
            if (symbol.is_argument or symbol.is_variable or symbol.is_constant) and symbol.name not in seen:
                seen.add(symbol.name)
                try:
                    for name, value in flattened(symbol.name, symbol.value(frame)):
                        found[name] = text(value)
                except gdb.error:
                    pass
        if block.function:
            return {name: value for name, value in found.items() if value is not None}
        block = block.superblock


frames, frame = [], gdb.newest_frame()
while frame and frame.function():
    if frame.type() != gdb.TAILCALL_FRAME:
        frames.append(variables(frame))
    frame = frame.older()
with open("gdb.json", "w") as file:
    json.dump(frames, file)
