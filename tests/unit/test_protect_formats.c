/* The formats behind protected files: lists of fields, git's settings and index, and snapshots. */
#include "common/base/fields.h"
#include "common/base/file.h"
#include "common/git/git_index.h"
#include "common/git/git_settings.h"
#include "common/protect/snapshot.h"
#include "unit.h"

static const char *any_of(const char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    return words[chance(count)];
}

static const char *enter_scratch(void)
{
    static char folder[] = "/tmp/test-formats-XXXXXX";
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(chdir(folder), 0);
    setenv("GIT_CONFIG_GLOBAL", "/dev/null", 1);
    return folder;
}

static int shell(const char *script, struct buf *output)
{
    FILE *stream = popen(script, "r"); /* NOLINT(cert-env33-c): the scripts are the tests' own. */
    ck_assert_ptr_nonnull(stream);
    buf_truncate(output, 0);
    ck_assert_int_eq(fd_read_all(fileno(stream), output, MIB), 0);
    return pclose(stream);
}

TEST(fields_read_back_and_a_cut_is_never_taken_for_other_fields)
{
    for (int round = 0; round < 2000; round++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buf struct buf text = {0};
        field_list written = {0}, read = {0}, cut = {0};
        for (size_t left = 1 + chance(5); left > 0; left--) {
            struct field field = {&"\0,\n1:x,\n12:"[chance(4)], chance(8)};
            *vec_push(&arena, &written) = field;
            fields_add(&text, field.data, field.size);
        }
        expect(fields_parse(&arena, &text, &read) == 0 && read.count == written.count, "whole");
        buf_truncate(&text, chance(text.length));
        (void)fields_parse(&arena, &text, &cut);
        expect(cut.count < read.count, "cut");
        for (size_t i = 0; i < read.count; i++) {
            const struct field *field = i < cut.count ? &cut.items[i] : &read.items[i];
            expect(field->size == written.items[i].size, "field %zu", i);
            expect(memcmp(field->data, written.items[i].data, field->size) == 0, "field %zu", i);
        }
    }
}

static const char *settings_soup(struct arena *arena, const char *start)
{
    const char *const *pieces =
        WORDS("[user]\n", "[core]\n", "[remote \"o\"]\n", "[branch \"a\\\"]\"]\n", "[core] ",
              "[user] ", "[alias]\n", "\tname = a\n", "\tname = a\\\n", "\tname = \"\n",
              "\tname = a # \\\n", "\tname = a\r", "\tbare = true\n", "\turl = https://a.org/b\n",
              "\turl = ext::planted\n", "\tpager = planted\n", "pager=planted\n", "# \\\n",
              "\xef\xbb\xbf", "[include]\n\tpath = planted\n", "\tname = a\v[core]pager=b\n");
    for (size_t left = 1 + chance(5); left > 0; left--)
        start = arena_printf(arena, "%s%s", start, any_of(pieces));
    return start;
}

/* Git itself is the judge of what a text sets. */
TEST(git_finds_no_program_in_settings_that_pass_for_harmless)
{
    static const char before[] = "[core]\n\tbare = false\n[user]\n";
    const char *scratch = enter_scratch();
    cleanup_buf struct buf listed = {0};
    struct settings_rules rules = {0};
    struct field old = {before, strlen(before)};
    size_t accepted = 0;
    for (int round = 0; round < 600; round++) {
        cleanup_arena struct arena arena = {0};
        const char *text = settings_soup(&arena, before);
        struct field new = {text, strlen(text)};
        if (!git_settings_change_is_harmless(&old, &new, &rules))
            text = git_settings_merge(&arena, &(struct settings_merge){old, new, old, &rules});
        if (!text || equal(text, before))
            continue;
        expect(git_settings_change_is_harmless(&old, &(struct field){text, strlen(text)}, &rules),
               "%s", text);
        accepted++;
        ck_assert_int_eq(file_replace(AT_FDCWD, "config", text, strlen(text), 0600), 0);
        expect(shell("git config -f config --list", &listed) == 0, "%s", text);
        expect(!strstr(buf_text(&listed), "planted") && !strstr(buf_text(&listed), "pager"), "%s",
               text);
    }
    ck_assert_uint_gt(accepted, 50);
    ck_assert_int_eq(remove_tree(AT_FDCWD, scratch), 0);
}

static void count_entry(void *context, const struct index_entry *entry)
{
    *(size_t *)context += strlen(entry->path) + 1;
}

static void parse_mutations(const struct buf *index)
{
    for (int round = 0; round < 2000; round++) {
        size_t size = index->length, seen = 0;
        cleanup_free char *changed = mutate(index->data, &size);
        struct buf bytes = {.data = changed, .length = size};
        struct index_parser parser = {
            .bytes = &bytes, .id_size = SHA1_ID_SIZE, .visit = count_entry, .context = &seen};
        if (git_index_parse(&parser))
            git_index_parse_blocks(&parser);
        expect(seen <= size * size, "%zu bytes gave %zu", size, seen);
    }
}

TEST(every_kind_of_index_gives_the_gitlinks_that_git_lists)
{
    static const char *const kinds[][2] = {
        {"sha1", "git update-index --index-version 2"},
        {"sha1", "touch new; git add -N new"},
        {"sha1", "git update-index --index-version 4"},
        {"sha1", "git update-index --split-index; link late"},
        {"sha1",
         "git -c index.threads=2 -c index.recordOffsetTable update-index --force-write-index"},
        {"sha256", "git update-index --index-version 4"},
    };
    const char *scratch = enter_scratch();
    for (size_t i = 0; i < COUNT(kinds); i++) {
        cleanup_arena struct arena arena = {0};
        cleanup_buf struct buf listed = {0};
        cleanup_buf struct buf index = {0};
        struct index_selection found;
        strings paths = {0};
        const char *script = arena_printf(
            &arena,
            "set -e; rm -rf .git; git init -q --object-format=%s; mkdir -p a; touch a/b a/bb c;"
            "link() { git update-index --add --cacheinfo 160000,$(git hash-object c),$1; };"
            "git add a c; link a/bc; link deep/er/sub; %s; git ls-files -s | sed -n 's/^16.*\t//p'",
            kinds[i][0], kinds[i][1]);
        ck_assert_int_eq(shell(script, &listed), 0);
        const char *path = arena_printf(&arena, "%s/.git/index", scratch);
        ck_assert_int_eq(git_index_select(&arena, -1, path, NULL, &found), 0);
        each (row, found.rows)
            strings_add_once(&arena, &paths, row->path);
        strings_sort(&paths);
        const char *text = "";
        each (name, paths)
            text = arena_printf(&arena, "%s%s\n", text, *name);
        ck_assert_uint_ge(paths.count, 2);
        ck_assert_str_eq(text, buf_text(&listed));
        ck_assert_int_eq(file_read(AT_FDCWD, path, &index, MIB), 0);
        parse_mutations(&index);
    }
    ck_assert_int_eq(remove_tree(AT_FDCWD, scratch), 0);
}

static snapshot any_snapshot(struct arena *arena)
{
    static const mode_t modes[] = {0,       S_IFREG | 0644, S_IFREG | 0755,
                                   S_IFLNK, S_IFDIR | 0755, S_IFDIR | 0755};
    snapshot entries = {0};
    for (const char *const *path = WORDS("", "/a", "/a-", "/a/b", "/a/b/c", "/d"); *path; path++) {
        struct file_entry entry = entry_missing(*path);
        entry.mode = modes[chance(COUNT(modes))];
        if (entry.mode && !S_ISDIR(entry.mode))
            entry.data = any_of(WORDS("x", "longer"));
        entry.size = strlen(entry.data);
        *vec_push(arena, &entries) = entry;
    }
    return snapshot_with(arena, &(snapshot){0}, &entries);
}

TEST(any_version_of_a_protected_folder_can_be_turned_into_any_other)
{
    const char *scratch = enter_scratch();
    cleanup_arena struct arena arena = {0};
    snapshot disk = {0};
    for (int round = 0; round < 300; round++) {
        struct snapshot_reader reader = {.arena = &arena, .entries_left = 10, .bytes_left = KIB};
        snapshot wanted = any_snapshot(&arena);
        enum write_manner manner = (enum write_manner)chance(WRITE_STAND_IN + 1);
        expect(snapshot_write(AT_FDCWD, "top", &disk, &wanted, manner) == 0, "round %d", round);
        expect(snapshot_read(&reader, AT_FDCWD, "top", &disk) == 0, "round %d", round);
        expect(snapshots_equal(&disk, &wanted), "round %d", round);
    }
    ck_assert_int_eq(remove_tree(AT_FDCWD, scratch), 0);
}
