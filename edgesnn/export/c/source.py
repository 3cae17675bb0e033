"""A model's two files: a header with the type of its RAM, and a source with its constants."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from edgesnn.budget import firmware
from edgesnn.export.c.constants import constants
from edgesnn.export.c.text import Initialisers, c_type, string
from edgesnn.model.bundle import Bundle
from edgesnn.runtime.memory.buffers import Buffer

_NOTICE = "/* Written by `edgesnn export --format c`. Export again instead of editing it. */"
_HEADER = """{notice}
#ifndef {PREFIX}_H
#define {PREFIX}_H

#include "core/esn_types.h"

{sizes}

/* All the RAM of one instance of the model. */
typedef struct {{
    esn_context context;
    esn_layer layers[{layers}];{matching}
    struct {prefix}_arena {{
        esn_counters counters;
{persistent}
        union {{ /* the front end runs only between the network's blocks */
            float front_end[{front_end}];
            struct {{
{scratch}
            }} network;
        }} scratch;
    }} arena;
}} {prefix};

/* Returns a context that infers with the pretrained model. `ram` must then stay where it is. */
#ifdef __cplusplus
extern "C"
#endif
esn_context *{prefix}_init({prefix} *ram);

#endif
"""
_SOURCE = """{notice}
#include "{prefix}.h"

#include "core/esn_types.h"

{arrays}
static const esn_model model = {model};

esn_context *{prefix}_init({prefix} *ram)
{{
{records}
    ram->context = (esn_context){context};
    esn_open(&ram->context, &ram->context.options);
    return &ram->context;
}}
"""
# The plan's buffers have the names of the C's members, but for these.
_RENAMED = {"context": "stacked_features", "errors": "scores"}
_OF_SYNAPSES = ("weights", "bias", "pre", "post", "mean_scores")


def header_and_source(bundle: Bundle, prefix: str) -> tuple[str, str]:
    model, buffers, text = bundle.model, firmware.core_buffers(bundle.model), Initialisers()
    members, synapses, layers = constants(model)
    context = {
        "model": "&model",
        "layers": "ram->layers",
        "arena": "(uint8_t *)&ram->arena",
        "counters": "&ram->arena.counters",
        "front_end_scratch": "ram->arena.scratch.front_end",
    }
    matching = {}
    for buffer in buffers:
        owner, _, name = buffer.name.rpartition(".")
        pointer = "ram->arena." + "scratch.network." * firmware.is_scratch(buffer) + _member(buffer)
        if owner in synapses:
            (synapses if name in _OF_SYNAPSES else layers)[owner][name] = pointer
        elif buffer.role == "templates":  # some of these members point to rows
            matching[_member(buffer)] = f"(void *){pointer}"
        else:
            context[_member(buffer)] = pointer
    arena = f"struct {prefix}_arena"
    saved = [[f"offsetof({arena}, {_member(each)})", each.nbytes] for each in buffers if each.saved]
    members |= {
        "checksum": list(bytes.fromhex(bundle.checksum)),
        "names": ("char *const", list(map(string, model.outputs.names))),
        "arena_bytes": f"sizeof({arena})",
        "saved": ("esn_region", [[0, "sizeof(esn_counters)"], *saved]),
    }
    wired = (text.write({"synapses": synapses.pop(x), **layers[x]}, _c(x), 1) for x in layers)
    records = [f"    ram->layers[{i}] = (esn_layer){x};" for i, x in enumerate(wired)]
    if matching:
        context["matching"] = "&ram->matching"
        records.append(f"    ram->matching = (esn_matching_ram){text.write(matching, '', 1)};")
    source = _SOURCE.format(
        notice=_NOTICE,
        prefix=prefix,
        model=text.write(members, "model"),
        records="\n".join(records),
        context=text.write(context | synapses, "network", 1),
        arrays="\n".join(text.arrays),
    )
    sizes = {name: members[name] for name in ("channels", "width", "outputs")}
    sizes["slot_bytes"] = firmware.record_bytes(model, model.precision)
    sizes["link_floats"] = firmware.link_bytes(model) // 4
    header = _HEADER.format(
        notice=_NOTICE,
        prefix=prefix,
        PREFIX=prefix.upper(),
        sizes="\n".join(f"#define {f'{prefix}_{x}'.upper()} {size}" for x, size in sizes.items()),
        layers=len(layers),
        matching="\n    esn_matching_ram matching;" * bool(matching),
        persistent=_declarations((each for each in buffers if not firmware.is_scratch(each)), 2),
        front_end=firmware.front_end_scratch(model) // 4,
        scratch=_declarations(filter(firmware.is_scratch, buffers), 4),
    )
    return header, source


def _c(name: str) -> str:
    return name.replace(".", "_")


def _member(buffer: Buffer) -> str:
    return _RENAMED.get(buffer.name, _c(buffer.name))


def _declarations(buffers: Iterable[Buffer], depth: int) -> str:
    """The widest types come first, so that none needs padding."""
    return "\n".join(
        f"{'    ' * depth}{c_type(each.dtype)} {_member(each)}[{math.prod(each.shape)}];"
        for each in sorted(buffers, key=lambda buffer: -np.dtype(buffer.dtype).itemsize)
    )
