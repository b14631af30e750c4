/* Writes the default sandbox's filter as raw BPF, so that the peers can load the same one. */
#include "caller/filter/filter.h"

int main(void)
{
    cleanup_arena struct arena arena = {0};
    program filter = {0}, profile = filter_builtin("default"), watch = filter_builtin("watch");
    program_chain(&arena, &filter, &profile);
    program_chain(&arena, &filter, &watch);
    program plain = program_for_kernel(&arena, &filter, false);
    return fwrite(plain.items, sizeof *plain.items, plain.count, stdout) != plain.count;
}
