// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Who a process is. This is taken in the kernel, since a short process is gone before /proc can be read.
#pragma once
#include "settings.h"

#define TEXT 128
#define MAX_SCAN_STEPS 4096 // one for each variable, and one more for each TEXT bytes of a long one
#define MAX_CGROUP_DEPTH 24

struct names {
    char program[16];
    char workflow[TEXT];
};

struct process {
    u64 life; // 0 while it is being filled in
    struct names names;
};

struct {
    MAP_NUMBER(type, MAP_HASH);
    MAP_NUMBER(map_flags, NO_PREALLOC);
    MAP_NUMBER(max_entries, 65536);
    MAP_TYPE(key, u32); // pid
    MAP_TYPE(value, struct process);
} processes SEC(".maps");

static const struct process unnamed;

// Differs after an exec, and between processes that have had one pid.
INLINE u64 life_of(struct task_struct *task)
{
    return task->group_leader->start_time + (task->self_exec_id << 48);
}

FUNCTION int is_watched(struct task_struct *task)
{
    struct settings *set = only_entry(&settings);
    struct cgroup *group = task->cgroups->dfl_cgrp;
    for (int depth = 0; set && depth < MAX_CGROUP_DEPTH; depth++) {
        if (group->kn->id == set->cgroup_id)
            return 1;
        struct cgroup_subsys_state *parent = group->self.parent;
        if (!parent)
            break;
        group = parent->cgroup;
    }
    return 0;
}

struct scan {
    union {
        char text[TEXT];
        u64 words[TEXT / 8];
    };
    struct task_struct *task;
    u64 position, end;
    u64 value; // the address of the best variable's value so far
    u32 rank; // that variable's place in the list
    u32 inside; // the position is not at a variable's start
};

// Reads the text at `from`, and returns its size with the final zero. Only a program that may sleep can read
// `another` task than the current one.
INLINE long read_text(struct scan *scan, u64 from, int another)
{
    u64 size = scan->end - from;
    if (size > TEXT)
        size = TEXT;
    __builtin_memset(scan->text, 0, TEXT);
    if (another ? bpf_copy_from_user_task(scan->text, size, from, scan->task, 0)
                : bpf_probe_read_user(scan->text, size, from))
        return -1;
    return bpf_probe_read_kernel_str(scan->text, TEXT, scan->text);
}

static long try_variable(u32 rank, struct scan *scan)
{
    struct settings *set = only_entry(&settings);
    if (!set || rank >= MAX_VARIABLES)
        return 1;
    struct variable *variable = &set->variables[rank];
    u64 difference = 0;
#pragma unroll
    for (int word = 0; word < NAME_WORDS; word++)
        difference |= (scan->words[word] & variable->mask[word]) ^ variable->name[word];
    char first_of_value = 0;
    if (!difference)
        bpf_probe_read_kernel(&first_of_value, 1, (char *)address_of(scan->text) + variable->length);
    if (!first_of_value)
        return 0;
    scan->rank = rank;
    scan->value = scan->position + variable->length;
    return 1;
}

INLINE long scan_step(struct scan *scan, int another)
{
    long size = scan->position < scan->end ? read_text(scan, scan->position, another) : -1;
    if (size <= 0)
        return 1;
    if (!scan->inside)
        bpf_loop(scan->rank, try_variable, scan, 0);
    // A text that fills the buffer may go on: its last byte is read again.
    scan->inside = size == TEXT;
    scan->position += size - scan->inside;
    return scan->rank == 0;
}

static long scan_current(u32 step, struct scan *scan) { return scan_step(scan, 0); }
static long scan_another(u32 step, struct scan *scan) { return scan_step(scan, 1); }

INLINE struct process *known_process(struct task_struct *task)
{
    u32 pid = task->tgid;
    struct process *process = bpf_map_lookup_elem(&processes, &pid);
    return process && process->life == life_of(task) ? process : NULL;
}

// The task's entry, made now if it has none: it has just exec'd, is older than the sensor, or was moved here.
INLINE struct process *process_of(struct task_struct *task, int another)
{
    struct settings *set = only_entry(&settings);
    struct process *process = known_process(task);
    if (process || !set)
        return process;
    struct scan scan = {.task = task, .position = task->mm->env_start, .end = task->mm->env_end};
    scan.rank = set->variable_count;
    bpf_loop(MAX_SCAN_STEPS, another ? scan_another : scan_current, &scan, 0);
    if (!scan.value || read_text(&scan, scan.value, another) <= 0)
        scan.text[0] = 0;

    // Filled in place, since the stack has no room for it. An entry that another thread is filling is not replaced.
    u32 pid = task->tgid;
    process = bpf_map_lookup_elem(&processes, &pid);
    int stale = process && process->life && process->life != life_of(task);
    bpf_map_update_elem(&processes, &pid, &unnamed, stale ? 0 : IF_ABSENT);
    process = bpf_map_lookup_elem(&processes, &pid);
    if (!process)
        return NULL;
    bpf_probe_read_kernel_str(process->names.workflow, TEXT, scan.text);
    bpf_probe_read_kernel_str(process->names.program, sizeof process->names.program, task->group_leader->comm);
    __sync_lock_test_and_set(&process->life, life_of(task));
    return process;
}

FUNCTION struct process *current_process(void) { return process_of(bpf_get_current_task_btf(), 0); }

// Now, before the program can write over its environment, as those that set a process title do.
SEC("tp_btf/sched_process_exec")
int on_exec(u64 *arguments)
{
    if (is_watched(bpf_get_current_task_btf()))
        current_process();
    return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(u64 *arguments)
{
    struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
    u32 pid = child->tgid;
    struct process *known = pid == parent->tgid ? NULL : known_process(parent);
    if (known) {
        struct process copy = {life_of(child), known->names};
        bpf_map_update_elem(&processes, &pid, &copy, 0);
    }
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    u32 pid = task->tgid;
    if (task->signal->live.counter == 0)
        bpf_map_delete_elem(&processes, &pid);
    return 0;
}

// Run once at the start. It may sleep, and so can read an environment that has been swapped out.
SEC("iter.s/task")
int name_older_processes(struct bpf_iter__task *visit)
{
    struct task_struct *task = visit->task;
    if (task && !(task->flags & (PF_KTHREAD | PF_EXITING)) && is_watched(task))
        process_of(task, 1);
    return 0;
}
