// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Two hash maps, sized by user space: the programs fill the one that is in the slot, while it empties the other.
#pragma once
#include "kernel.h"

#define PAIR(name, key_type, value_type)            \
    struct name##_map {                             \
        MAP_NUMBER(type, MAP_HASH);                 \
        MAP_NUMBER(map_flags, NO_PREALLOC);         \
        MAP_NUMBER(max_entries, 1);                 \
        MAP_NUMBER(key_size, sizeof(key_type));     \
        MAP_NUMBER(value_size, sizeof(value_type)); \
    } name##_0 SEC(".maps"), name##_1 SEC(".maps"); \
    struct {                                        \
        MAP_NUMBER(type, MAP_ARRAY_OF_MAPS);        \
        MAP_NUMBER(max_entries, 1);                 \
        MAP_TYPE(key, u32);                         \
        struct name##_map *values[];                \
    } name SEC(".maps") = {.values = {&name##_0}}
