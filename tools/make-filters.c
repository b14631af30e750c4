/*
 * Build step: compiles seccomp profiles and prints them as C.
 * Usage: make-filters [--each] PROFILE...
 *
 * The output is the table `builtin_filters`. With --each it is one `const program` for each
 * profile instead: a-b.json becomes a_b_filter.
 */
#include "caller/filter/compile.h"
#include "common/base/path.h"
#include "common/base/text.h"

static int compile(struct arena *arena, const char *path, program *filter, sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    struct profile_options options = {.keep_notify = true};
    struct profile profile;
    if (text_load(path, &text, err) < 0)
        return -1;
    if (profile_parse(arena, buf_text(&text), options, &profile, err) < 0)
        return -1;
    return profile_compile(arena, &profile, filter, err);
}

static void print_steps(const program *filter)
{
    each (step, *filter)
        printf("{%u, %u, %u, %#x},\n", step->code, step->jt, step->jf, step->k);
}

static void print_table_row(const char *name, const program *filter)
{
    printf("{\"%s\", %zu, (const struct sock_filter[]){\n", name, filter->count);
    print_steps(filter);
    printf("}},\n");
}

static void print_variable(const char *name, const program *filter)
{
    printf("const program ");
    for (const char *letter = name; *letter; letter++)
        putchar(*letter == '-' ? '_' : *letter);
    printf("_filter = {(struct sock_filter *)(const struct sock_filter[]){\n");
    print_steps(filter);
    printf("}, %zu};\n", filter->count);
}

static int print_profiles(char **paths, void (*print)(const char *name, const program *filter))
{
    for (; *paths; paths++) {
        cleanup_arena struct arena arena = {0};
        cleanup_error sbx_error *error = NULL;
        program filter;
        if (compile(&arena, *paths, &filter, &error) < 0) {
            fprintf(stderr, "%s: %s\n", *paths, error_message(error));
            return -1;
        }
        const char *file = path_name(*paths);
        print(arena_slice(&arena, file, strcspn(file, ".")), &filter);
    }
    return 0;
}

static int print_table(char **paths)
{
    printf("#include \"caller/filter/filter.h\"\n");
    printf("const struct builtin_filter builtin_filters[] = {\n");
    if (print_profiles(paths, print_table_row) < 0)
        return -1;
    printf("{NULL, 0, NULL}};\n");
    return 0;
}

static int print_variables(char **paths)
{
    printf("#include \"common/bpf/program.h\"\n");
    return print_profiles(paths, print_variable);
}

int main(int argc, char **argv)
{
    bool separately = argc > 1 && equal(argv[1], "--each");
    int result = separately ? print_variables(argv + 2) : print_table(argv + 1);
    if (result < 0 || fflush(stdout) != 0)
        return EXIT_FAILURE;
    return EXIT_SUCCESS;
}
