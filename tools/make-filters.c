/* Build step: compiles the built-in seccomp profiles and prints them as C. */
#include "caller/filter/compile.h"
#include "common/base/path.h"
#include "common/base/text.h"

static int print_profile(const char *path, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf text = {0};
    struct profile profile;
    program filter;
    if (text_load(path, &text, err) < 0 ||
        profile_parse(&arena, buf_text(&text), (struct profile_options){.keep_notify = true},
                      &profile, err) < 0 ||
        profile_compile(&arena, &profile, &filter, err) < 0)
        return -1;
    const char *name = path_name(path);
    printf("{\"%.*s\", %zu, (const struct sock_filter[]){\n", (int)strcspn(name, "."), name,
           filter.count);
    each (step, filter)
        printf("{%u, %u, %u, %#x},\n", step->code, step->jt, step->jf, step->k);
    printf("}},\n");
    return 0;
}

int main(int argc, char **argv)
{
    printf(
        "#include \"caller/filter/filter.h\"\nconst struct builtin_filter builtin_filters[] = {\n");
    for (int i = 1; i < argc; i++) {
        cleanup_error sbx_error *error = NULL;
        if (print_profile(argv[i], &error) < 0) {
            fprintf(stderr, "%s: %s\n", argv[i], error_message(error));
            return 1;
        }
    }
    printf("{NULL, 0, NULL}};\n");
    return fflush(stdout) != 0;
}
