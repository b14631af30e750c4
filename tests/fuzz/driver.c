/* Runs the target that SBX_FUZZ names under libFuzzer or, built without it, every target on its
 * corpus. */
#include "fuzz.h"

#include "common/base/file.h"

char scratch[] = "/tmp/fuzz-XXXXXX";

static void leave_scratch(void)
{
    remove_tree(AT_FDCWD, scratch);
}

static void enter_scratch(void)
{
    if (!mkdtemp(scratch) || chdir(scratch) < 0 || atexit(leave_scratch) != 0)
        abort();
    setenv("XDG_DATA_HOME", scratch, 1);
    setenv("HOME", scratch, 1);
}

#ifdef WITH_LIBFUZZER
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct target *target;
    if (!target) {
        for (target = targets; !equal(target->name, getenv("SBX_FUZZ")); target++)
            if (!target->name)
                abort();
        enter_scratch();
    }
    cleanup_free char *copy = calloc(1, size + 1);
    target->run(memcpy(copy, data, size), size);
    return 0;
}
#else
int main(int argc, char **argv)
{
    cleanup_arena struct arena arena = {0};
    cleanup_fd int corpus = argc == 2 ? open(argv[1], O_PATH | O_CLOEXEC) : -1;
    enter_scratch();
    for (const struct target *target = targets; target->name; target++) {
        strings names = {0};
        if (dir_names(&arena, corpus, target->name, &names) < 0 || !names.count)
            return fprintf(stderr, "%s has no corpus\n", target->name) > 0;
        each (name, names) {
            cleanup_buf struct buf input = {0};
            if (file_read(corpus, arena_printf(&arena, "%s/%s", target->name, *name), &input, MIB) <
                0)
                return 1;
            target->run(buf_text(&input), input.length);
        }
        printf("%s: %zu inputs\n", target->name, names.count);
    }
    return 0;
}
#endif
