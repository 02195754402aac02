// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Whom bytes are booked to. A row holds only the owner's digest, and user space gets each owner once a window.
#pragma once
#include "process.h"

struct owner {
    u64 uid;
    struct names names;
};

// Never 0.
FUNCTION u64 digest(const struct owner *owner)
{
    struct settings *set = only_entry(&settings);
    u64 sum = set ? set->seed : 0;
#pragma unroll
    for (int word = 0; word < sizeof *owner / 8; word++) {
        sum = (sum ^ ((const u64 *)owner)[word]) * 0x9e3779b97f4a7c15;
        sum ^= sum >> 29;
    }
    return sum | 1;
}

// Tells at a glance that the same process, as the same user and in the same cgroups, is at work again.
INLINE u64 mark_of(struct task_struct *task)
{
    u64 who = (u64)GET(task, tgid) << 40 ^ (u64)GET(GET(task, cred), uid.val) << 16;
    return life_of(task) ^ who ^ GET(GET(GET(GET(task, cgroups), dfl_cgrp), kn), id) << 24;
}

INLINE void copy_names(struct owner *owner, const struct process *process)
{
    bpf_probe_read_kernel(&owner->names, sizeof owner->names, &process->names);
}

// With no `process`, because their map is full or it is ending, the user and the program are still known.
INLINE void describe(struct owner *owner, struct task_struct *task, struct process *process)
{
    owner->uid = GET(GET(task, cred), uid.val);
    copy_names(owner, process ?: &unnamed);
    if (!process)
        read_program(owner->names.program, task);
}

// Whether `owners` now has this one. It has not if there is no room, or if the owner was changed meanwhile.
FUNCTION int publish_owner(void *owners, u64 id, struct owner *owner)
{
    if (!owners)
        return 0;
    if (bpf_map_lookup_elem(owners, &id))
        return 1;
    bpf_map_update_elem(owners, &id, owner, IF_ABSENT);
    struct owner *copy = bpf_map_lookup_elem(owners, &id);
    if (copy && digest(copy) == id)
        return 1;
    bpf_map_delete_elem(owners, &id);
    return 0;
}
