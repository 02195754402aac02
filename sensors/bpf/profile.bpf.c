// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Samples the kernel's stacks in the watched cgroup. `sensors/numa/profile.py` has the same layout.
#include "cgroup.h"

#define DEPTH 64
#define STACKS 16384

typedef u64 stack[DEPTH];

struct {
    MAP_NUMBER(type, MAP_STACKS);
    MAP_NUMBER(max_entries, STACKS);
    MAP_NUMBER(key_size, sizeof(u32));
    MAP_NUMBER(value_size, sizeof(stack));
} stacks SEC(".maps");

// By the stack's id. That is negative for a sample outside the kernel, and for one whose stack found no room.
MAP(MAP_HASH, 0, STACKS + 8, s32, u64) samples SEC(".maps");

static long (*const bpf_get_stackid)(void *context, void *map, u64 flags) = (void *)27;

SEC("perf_event")
int on_tick(void *context)
{
    struct task_struct *task = current_task();
    if (!task->pid || !is_watched(task))
        return 0;
    s32 id = bpf_get_stackid(context, &stacks, 0);
    u64 none = 0;
    bpf_map_update_elem(&samples, &id, &none, IF_ABSENT);
    u64 *count = bpf_map_lookup_elem(&samples, &id);
    if (count)
        __sync_fetch_and_add(count, 1);
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
