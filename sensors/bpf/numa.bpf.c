// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Counts NUMA balancing's faults, pages and time by cgroup. `sensors/numa/probes.py` has the same layout.
#include "cgroup.h"
#include "pair.h"

enum { TNF_MIGRATED = 0x01, TNF_FAULT_LOCAL = 0x08 };

struct activity {
    u64 pages_migrated, migration_ns, local_faults, remote_faults;
    char cgroup[2 * CGROUP_PATH];
};

PAIR(activities, u64, struct activity);
MAP(MAP_LRU, 0, 4096, u32, u64) migrating_since SEC(".maps"); // by thread

FUNCTION struct activity *current_activity(void)
{
    static const struct activity nothing;
    struct task_struct *task = current_task();
    void *rows = only_entry(&activities);
    if (!rows || !is_watched(task))
        return NULL;
    struct css_set *cgroups = address_of(task->cgroups);
    // An address is used again, but a cgroup's id is not.
    u64 key = (u64)cgroups ^ task->cgroups->dfl_cgrp->kn->id << 40;
    struct activity *row = bpf_map_lookup_elem(rows, &key);
    if (row)
        return row;
    bpf_map_update_elem(rows, &key, &nothing, IF_ABSENT);
    if ((row = bpf_map_lookup_elem(rows, &key)))
        write_cgroup_path(row->cgroup, cgroups);
    return row;
}

// do_numa_page is inlined in Debian's kernels, but each of its faults ends here.
SEC("fentry/task_numa_fault")
int on_fault(u64 *arguments)
{
    int pages = arguments[2], flags = arguments[3];
    struct activity *row = current_activity();
    if (!row)
        return 0;
    __sync_fetch_and_add(flags & TNF_FAULT_LOCAL ? &row->local_faults : &row->remote_faults, 1);
    if (flags & TNF_MIGRATED)
        __sync_fetch_and_add(&row->pages_migrated, pages);
    return 0;
}

INLINE int before_migration(void)
{
    u32 thread = current_task()->pid;
    u64 now = bpf_ktime_get_ns();
    bpf_map_update_elem(&migrating_since, &thread, &now, 0);
    return 0;
}

// A migration that fails has cost its time too.
INLINE int after_migration(void)
{
    u32 thread = current_task()->pid;
    u64 *since = bpf_map_lookup_elem(&migrating_since, &thread);
    struct activity *row = current_activity();
    if (since && row)
        __sync_fetch_and_add(&row->migration_ns, bpf_ktime_get_ns() - *since);
    bpf_map_delete_elem(&migrating_since, &thread);
    return 0;
}

// It takes a page until Linux 6.6, and a folio since.
SEC("fentry/migrate_misplaced_page")
int before_page(u64 *arguments) { return before_migration(); }
SEC("fexit/migrate_misplaced_page")
int after_page(u64 *arguments) { return after_migration(); }
SEC("fentry/migrate_misplaced_folio")
int before_folio(u64 *arguments) { return before_migration(); }
SEC("fexit/migrate_misplaced_folio")
int after_folio(u64 *arguments) { return after_migration(); }

char LICENSE[] SEC("license") = "Dual MIT/GPL";
