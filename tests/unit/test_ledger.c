/* The ledger of a changes folder and its file, and the selection of paths, on seeded random input.
 */
#include "caller/changes/changes.h"
#include "caller/changes/ledger_file.h"
#include "caller/changes/selection.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "running.h"

enum { SEEDS = 40, GROUPS = 12 };

static const char *const paths[] = {"a",   "a/b", "a/b/c", "a.b",  "a b/c", "ab",
                                    "b/a", "/a",  "/a/b",  "\xff", "b/\n"};

static const char *random_path(unsigned *seed)
{
    return paths[(size_t)rand_r(seed) % COUNT(paths)];
}

static void describe(const struct ledger *ledger, struct buf *out)
{
    buf_truncate(out, 0);
    for (size_t i = 0; i < COUNT(paths); i++) {
        const struct ledger_node *node = ledger_find(ledger, paths[i]);
        buf_printf(out, "%o %llu %s|", node_entry(node).mode,
                   (unsigned long long)node_entry(node).size, text_or(node_base(node), "none"));
    }
    buf_printf(out, "%u %llu", ledger_last_step(ledger),
               (unsigned long long)ledger->totals.layer_bytes);
}

static void add_random_group(struct ledger *ledger, int folder, unsigned *seed)
{
    for (int count = rand_r(seed) % 5; count > 0; count--) {
        uint64_t size = (uint64_t)rand_r(seed);
        struct layer_entry entry = {.mode = S_IFREG | 0644, .size = size, .disk_bytes = size};
        if (size % 4 == 0)
            ledger_forget(ledger, random_path(seed));
        else
            ledger_set(ledger, random_path(seed), entry, size % 3 ? "d 40755" : NULL);
    }
    enum group_kind kind = rand_r(seed) % 2 ? GROUP_COMMAND : GROUP_ADJUSTMENT;
    ck_assert_int_eq(ledger_commit(ledger, folder, kind, "label", 1), 0);
}

static int open_new_folder(unsigned number)
{
    char name[16];
    snprintf(name, sizeof name, "%u", number);
    ck_assert_int_eq(mkdir(name, 0700), 0);
    return open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

TEST(a_reader_follows_a_writer_through_appends_and_merges)
{
    enter_scratch_folder();
    for (unsigned number = 0; number < SEEDS; number++) {
        cleanup_fd int folder = open_new_folder(number);
        cleanup_ledger struct ledger writer = LEDGER_NONE;
        cleanup_ledger struct ledger reader = LEDGER_NONE;
        cleanup_buf struct buf written = {0};
        cleanup_buf struct buf seen = {0};
        unsigned seed = number;
        for (int group = 0; group < GROUPS; group++) {
            add_random_group(&writer, folder, &seed);
            describe(&writer, &written);
            if (rand_r(&seed) % 6 == 0)
                ck_assert_int_eq(ledger_merge(&writer, folder, writer.newest->earlier), 0);
            ck_assert_int_eq(ledger_sync(&reader, folder, O_RDONLY), 0);
            describe(&reader, &seen);
            ck_assert_str_eq(seen.data, written.data);
        }
    }
}

TEST(a_history_that_is_cut_anywhere_gives_its_whole_groups)
{
    cleanup_arena struct arena arena = {0};
    cleanup_ledger struct ledger writer = LEDGER_NONE;
    cleanup_buf struct buf text = {0};
    const char *states[GROUPS + 1];
    uint64_t ends[GROUPS + 1] = {0};
    unsigned seed = 1;
    enter_scratch_folder();
    cleanup_fd int folder = open_new_folder(0);
    for (int group = 0; group <= GROUPS; group++) {
        if (group > 0)
            add_random_group(&writer, folder, &seed);
        describe(&writer, &text);
        states[group] = arena_copy(&arena, text.data);
        ends[group] = writer.file_size;
    }
    int whole = GROUPS;
    for (off_t size = (off_t)ends[GROUPS]; size >= 0; size--) {
        cleanup_ledger struct ledger reader = LEDGER_NONE;
        if ((uint64_t)size < ends[whole])
            whole--;
        ck_assert_int_eq(ftruncate(writer.file, size), 0);
        ck_assert_int_eq(ledger_sync(&reader, folder, O_RDWR), 0);
        describe(&reader, &text);
        ck_assert_str_eq(text.data, states[whole]);
        ck_assert(reader.may_lag || (uint64_t)size == ends[whole]);
    }
}

TEST(a_damaged_history_is_read_or_refused_and_names_no_path_outside)
{
    enter_scratch_folder();
    for (unsigned number = 0; number < 10 * SEEDS; number++) {
        cleanup_fd int folder = open_new_folder(number);
        cleanup_ledger struct ledger writer = LEDGER_NONE;
        cleanup_ledger struct ledger reader = LEDGER_NONE;
        unsigned seed = number;
        for (int group = 0; group < 3; group++)
            add_random_group(&writer, folder, &seed);
        for (int count = 0; count < 4; count++) {
            const char *damage = WORDS("", "/", "..", "\xff", "\x01")[rand_r(&seed) % 5];
            off_t at = (off_t)((uint64_t)rand_r(&seed) % writer.file_size);
            ck_assert_int_gt(pwrite(writer.file, damage, larger(strlen(damage), 1), at), 0);
        }
        if (ledger_sync(&reader, folder, O_RDONLY) < 0) {
            ck_assert_int_eq(errno, EUCLEAN);
            continue;
        }
        each_node (node, reader.workspace)
            ck_assert(!node->now || !equal(path_name(node->path), ".."));
    }
}

TEST(a_selection_covers_just_what_lies_at_or_below_its_paths)
{
    for (unsigned number = 0; number < 10 * SEEDS; number++) {
        cleanup_arena struct arena arena = {0};
        strings chosen = {0};
        strings copy = {0};
        unsigned seed = number;
        for (int count = rand_r(&seed) % 6; count > 0; count--) {
            const char *path = random_path(&seed);
            *vec_push(&arena, &chosen) = path;
            *vec_push(&arena, &copy) = path;
        }
        struct selection selection = selection_of(copy);
        for (size_t i = 0; i < COUNT(paths); i++) {
            bool is_covered = false;
            bool leads_on = false;
            each (path, chosen) {
                is_covered = is_covered || path_within(paths[i], *path);
                leads_on = leads_on || path_below(*path, paths[i]);
            }
            ck_assert(selection_covers(&selection, paths[i]) == is_covered);
            if (!is_covered)
                ck_assert((selection_names_in(&arena, &selection, paths[i]).count > 0) == leads_on);
        }
    }
}
