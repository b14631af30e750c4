/* Joins, rewrites and interprets classic BPF. */
#include "common/bpf/program.h"

#define RETURN (BPF_RET | BPF_K)

/* Turns each "allow" into a jump to just past the program's end. */
static void fall_through_on_allow(program *filter)
{
    for (size_t i = 0; i < filter->count; i++) {
        struct sock_filter *step = &filter->items[i];
        uint32_t to_end = (uint32_t)(filter->count - i - 1);
        if (step->code == RETURN && step->k == SECCOMP_RET_ALLOW)
            *step = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, to_end);
    }
}

void program_chain(struct arena *arena, program *chain, const program *next)
{
    if (next->count == 0)
        return;
    fall_through_on_allow(chain);
    each (step, *next)
        *vec_push(arena, chain) = *step;
}

void program_chain_otherwise(struct arena *arena, program *chain, const program *next)
{
    for (size_t i = 0; i < chain->count; i++) {
        struct sock_filter *step = &chain->items[i];
        if (step->code == RETURN && step->k != SECCOMP_RET_ALLOW)
            *step =
                (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(chain->count - i - 1));
    }
    each (step, *next)
        *vec_push(arena, chain) = *step;
}

static size_t jump_distance(const struct sock_filter *step, bool holds)
{
    return holds ? step->jt : step->jf;
}

uint32_t program_run(const program *filter, const struct seccomp_data *call)
{
    uint32_t word = 0;
    for (size_t at = 0; at < filter->count; at++) {
        const struct sock_filter *step = &filter->items[at];
        switch (step->code) {
        case BPF_LD | BPF_W | BPF_ABS:
            if (step->k > sizeof *call - sizeof word)
                return SECCOMP_RET_KILL_PROCESS;
            memcpy(&word, (const char *)call + step->k, sizeof word);
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            word &= step->k;
            break;
        case BPF_JMP | BPF_JA:
            at += step->k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            at += jump_distance(step, word == step->k);
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            at += jump_distance(step, word > step->k);
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            at += jump_distance(step, word >= step->k);
            break;
        case RETURN:
            return step->k;
        default:
            return SECCOMP_RET_KILL_PROCESS;
        }
    }
    return SECCOMP_RET_KILL_PROCESS;
}

/* ENOSYS answers a probe for a feature, and 0 fakes success: neither is worth a report. */
static bool is_refusal(uint32_t action)
{
    uint32_t code = action & SECCOMP_RET_DATA;
    if ((action & SECCOMP_RET_ACTION_FULL) != SECCOMP_RET_ERRNO)
        return false;
    return code != 0 && code != ENOSYS;
}

static uint32_t action_for_kernel(uint32_t action, bool listener)
{
    if (is_refusal(action) && (action & ERRNO_AS_OUTSIDE))
        return action & ~ERRNO_AS_OUTSIDE;
    if (listener && is_refusal(action))
        return SECCOMP_RET_USER_NOTIF;
    if (!listener && action == SECCOMP_RET_USER_NOTIF)
        return SECCOMP_RET_ALLOW;
    return action;
}

program program_for_kernel(struct arena *arena, const program *filter, bool listener)
{
    program loaded = {0};
    program_chain(arena, &loaded, filter);
    each (step, loaded)
        if (step->code == RETURN)
            step->k = action_for_kernel(step->k, listener);
    return loaded;
}
