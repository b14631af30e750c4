/* Joins, rewrites and interprets classic BPF. */
#include "common/bpf/program.h"

#define RETURN (BPF_RET | BPF_K)

void program_chain(struct arena *arena, program *chain, const program *next)
{
    for (size_t i = 0; i < chain->count && next->count; i++)
        if (chain->items[i].code == RETURN && chain->items[i].k == SECCOMP_RET_ALLOW)
            chain->items[i] =
                (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(chain->count - i - 1));
    each (instruction, *next)
        *vec_push(arena, chain) = *instruction;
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
            at += word == step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            at += word > step->k ? step->jt : step->jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            at += word >= step->k ? step->jt : step->jf;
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
    return (action & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_ERRNO && code != 0 && code != ENOSYS;
}

program program_for_kernel(struct arena *arena, const program *filter, bool listener)
{
    program loaded = {0};
    program_chain(arena, &loaded, filter);
    each (step, loaded) {
        if (step->code == RETURN && listener && is_refusal(step->k))
            step->k = SECCOMP_RET_USER_NOTIF;
        else if (step->code == RETURN && !listener && step->k == SECCOMP_RET_USER_NOTIF)
            step->k = SECCOMP_RET_ALLOW;
    }
    return loaded;
}
