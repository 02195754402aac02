// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What user space tells the programs before they attach. `sensors/probes.py` has the same layout.
#pragma once
#include "kernel.h"

#define MAX_VARIABLES 16
#define NAME_WORDS 8

// "NAME=" and the mask of its bytes, so that a name is compared a word at a time.
struct variable {
    u64 name[NAME_WORDS], mask[NAME_WORDS];
    u64 length;
};

struct settings {
    u64 cgroup_id;
    u64 seed; // random, so that no user can choose a name whose digest is another's
    u32 self_test_port; // the only port counted on loopback; 0 for none
    u32 variable_count;
    struct variable variables[MAX_VARIABLES]; // the first that is set names the workflow
};

struct {
    MAP_NUMBER(type, MAP_ARRAY);
    MAP_NUMBER(max_entries, 1);
    MAP_TYPE(key, u32);
    MAP_TYPE(value, struct settings);
} settings SEC(".maps");

INLINE void *only_entry(void *array)
{
    u32 first = 0;
    return bpf_map_lookup_elem(array, &first);
}
