// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A socket belongs to the process that made it, until another sends or receives on it.
#pragma once
#include "process.h"

struct owner {
    u64 uid;
    struct names names;
};

struct socket_state {
    u64 stamped_by; // tells at a glance that the same process, as the same user, is at work again
    u64 owner_id; // the owner's digest; 0 while there is none
    struct owner owner;
    u32 highest_sent; // TCP sequence number
    u8 has_sent, role;
};

struct {
    MAP_NUMBER(type, MAP_SOCKET_STORAGE);
    MAP_NUMBER(map_flags, NO_PREALLOC | CLONE_ON_ACCEPT);
    MAP_TYPE(key, int);
    MAP_TYPE(value, struct socket_state);
} sockets SEC(".maps");

struct holder {
    u64 life;
    u32 pid, uid;
};

// A process that held each socket when the sensor started.
struct {
    MAP_NUMBER(type, MAP_HASH);
    MAP_NUMBER(map_flags, NO_PREALLOC);
    MAP_NUMBER(max_entries, 131072);
    MAP_TYPE(key, u64); // the socket's address
    MAP_TYPE(value, struct holder);
} holders SEC(".maps");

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

INLINE u64 mark_of(struct task_struct *task)
{
    return life_of(task) ^ (u64)task->tgid << 40 ^ (u64)task->cred->uid.val << 16;
}

INLINE int is_kernel_socket(void *sk) { return PEEK_BITS(struct sock, address_of(sk), sk_kern_sock); }

// With no `process`, because their map is full, the user and the program are still known.
FUNCTION int stamp(struct socket_state *state, struct task_struct *task, struct process *process)
{
    struct owner owner = {.uid = task->cred->uid.val};
    if (process)
        owner.names = process->names;
    else
        bpf_probe_read_kernel_str(owner.names.program, sizeof owner.names.program, task->group_leader->comm);
    state->owner = owner;
    state->owner_id = digest(&owner);
    state->stamped_by = mark_of(task);
    return 0;
}

INLINE void claim(struct socket_state *state, void *sk)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!state || state->stamped_by == mark_of(task))
        return;
    if (!(task->flags & (PF_KTHREAD | PF_EXITING)) && !is_kernel_socket(sk) && is_watched(task))
        stamp(state, task, current_process());
}

INLINE int is_ip(struct sock *sk)
{
    return sk && (sk->__sk_common.skc_family == AF_INET || sk->__sk_common.skc_family == AF_INET6);
}

// These tracepoints fire for every socket of the machine.
INLINE int after_call(struct sock *sk, int result)
{
    if (result > 0 && is_ip(sk) && is_watched(bpf_get_current_task_btf()))
        claim(bpf_sk_storage_get(&sockets, sk, NULL, CREATE), sk);
    return 0;
}

SEC("tp_btf/sock_send_length")
int on_send(u64 *arguments) { return after_call((void *)arguments[0], arguments[1]); }

SEC("tp_btf/sock_recv_length")
int on_receive(u64 *arguments) { return after_call((void *)arguments[0], arguments[1]); }

SEC("cgroup/sock_create")
int on_create(struct bpf_sock *sk)
{
    claim(bpf_sk_storage_get(&sockets, sk, NULL, CREATE), sk);
    return 1;
}

// Run once at the start, over every open file. The verifier lets it read a socket but not stamp it.
SEC("iter/task_file")
int find_older_sockets(struct bpf_iter__task_file *open)
{
    struct task_struct *task = open->task;
    struct file *file = open->file;
    struct socket *socket = file ? bpf_sock_from_file(file) : NULL;
    if (!task || !socket || !is_ip(socket->sk) || !is_watched(task))
        return 0;
    void *address = address_of(socket->sk);
    struct holder holder = {life_of(task), task->tgid, task->cred->uid.val};
    bpf_map_update_elem(&holders, &address, &holder, 0);
    return 0;
}

// At the first packet of a socket that nobody has used since the sensor started.
FUNCTION int adopt(struct socket_state *state, void *sk)
{
    void *address = address_of(sk);
    struct holder *holder = bpf_map_lookup_elem(&holders, &address);
    if (!holder || is_kernel_socket(sk))
        return 0;
    struct process *process = bpf_map_lookup_elem(&processes, &holder->pid);
    if (process && process->life == holder->life) {
        state->owner.uid = holder->uid;
        state->owner.names = process->names;
        state->owner_id = digest(&state->owner);
        state->stamped_by = 0;
    }
    bpf_map_delete_elem(&holders, &address);
    return 0;
}
