/*
 * Finds out whether a version of a file comes from the person's own history.
 *
 * It does if the first tip in the log (tips.c) that leads to it is the person's. So a commit of the
 * person's on top of a command's does not make the command's version theirs. libgit2 checks each
 * object against its id, so no command can put another in the place of one. It parses what commands
 * wrote, and so runs in a child that can only read.
 */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/proc.h"
#include "common/base/text_set.h"
#include "common/base/watch.h"
#include "common/git/git_id.h"
#include "common/git/git_index.h"
#include "common/git/libgit_store.h"
#include "common/host/landlock.h"
#include "common/host/rights.h"
#include "keeper/protect/protect_parts.h"

/* Compiled from seccomp-profiles/own/history.json at build time. */
extern const program history_filter;

/* The child stops searching after the first, and is killed after the second. */
#define SEARCH_TIME SECOND
#define PATIENCE (5 * SECOND)
enum { COMMITS_FOR_A_TIP = 2000, ANSWER_FD = 3 };
enum { GIT_FILE = 0100644, GIT_PROGRAM = 0100755, GIT_LINK = 0120000 };
enum answer { UNANSWERED = '?', OWN = 'y', NOT_OWN = 'n' };

struct question {
    strings steps; /* Of its path. */
    const char *id;
    unsigned mode;
};

struct walk {
    struct arena *arena;
    struct libgit_store store;
    VEC(struct question) questions;
    char *answers;
    size_t unanswered;
    struct text_set visited; /* Commits' ids. */
    uint64_t deadline;
};

static const struct libgit_entry *find_name(const libgit_entries *tree, const char *name)
{
    each (entry, *tree)
        if (equal(entry->path, name))
            return entry;
    return NULL;
}

static bool has_version(struct walk *walk, struct arena *arena, const libgit_entries *root,
                        const struct question *question)
{
    const struct libgit_entry *entry = find_name(root, question->steps.items[0]);
    for (size_t i = 1; i < question->steps.count; i++) {
        libgit_entries tree = {0};
        if (!entry || entry->mode != LIBGIT_MODE_TREE)
            return false;
        if (libgit_store_read(&walk->store, arena, entry->id, &tree) < 0)
            return false;
        entry = find_name(&tree, question->steps.items[i]);
    }
    return entry && entry->mode == question->mode && equal(entry->id, question->id);
}

static void enqueue(struct walk *walk, strings *queue, const char *id)
{
    if (text_set_has(&walk->visited, id))
        return;
    id = arena_copy(walk->arena, id);
    if (text_set_add(&walk->visited, id) == 0)
        *vec_push(walk->arena, queue) = id;
}

static void visit_commit(struct walk *walk, const char *id, bool is_own, strings *queue)
{
    cleanup_arena struct arena arena = {0};
    libgit_entries links = {0};
    libgit_entries root = {0};
    if (libgit_store_read(&walk->store, &arena, id, &links) < 0 || !links.count)
        return;
    const struct libgit_entry *tree = links.items;
    if (tree->mode != LIBGIT_MODE_TREE || *tree->path)
        return;
    if (libgit_store_read(&walk->store, &arena, tree->id, &root) < 0)
        return;
    for (size_t i = 0; i < walk->questions.count; i++) {
        if (walk->answers[i] != UNANSWERED)
            continue;
        if (!has_version(walk, &arena, &root, &walk->questions.items[i]))
            continue;
        walk->answers[i] = is_own ? OWN : NOT_OWN;
        walk->unanswered--;
    }
    for (size_t i = 1; i < links.count; i++)
        enqueue(walk, queue, links.items[i].id);
}

static bool may_go_on(const struct walk *walk)
{
    return walk->unanswered && !walk->arena->failed && clock_now() < walk->deadline;
}

static void walk_from(struct walk *walk, const struct tip *tip)
{
    strings queue = {0};
    enqueue(walk, &queue, tip->id);
    for (size_t i = 0; i < smaller(queue.count, COMMITS_FOR_A_TIP) && may_go_on(walk); i++)
        visit_commit(walk, queue.items[i], tip->is_own, &queue);
}

static unsigned git_mode(mode_t mode)
{
    if (S_ISLNK(mode))
        return GIT_LINK;
    return mode & S_IXUSR ? GIT_PROGRAM : GIT_FILE;
}

static int add_question(struct walk *walk, const struct version_query *query)
{
    const struct file_entry *entry = query->entry;
    unsigned char id[SHA1_ID_SIZE];
    const char *header = arena_printf(walk->arena, "blob %zu", entry->size);
    if (git_checksum(sizeof id, header, entry->data, entry->size, id) < 0)
        return -1;
    *vec_push(walk->arena, &walk->questions) =
        (struct question){.steps = strings_split(walk->arena, query->path, '/'),
                          .id = git_id_text(walk->arena, id, sizeof id),
                          .mode = git_mode(entry->mode)};
    return 0;
}

static int allow_only_reading(const char *objects, unsigned abi)
{
    if (abi < LANDLOCK_USABLE)
        return 0;
    cleanup_fd int ruleset = landlock_create(abi);
    cleanup_fd int folder = open(objects, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (ruleset < 0 || folder < 0)
        return -1;
    if (landlock_grant(ruleset, folder, LANDLOCK_READ_FILE | LANDLOCK_READ_DIR) < 0)
        return -1;
    return landlock_enforce(ruleset);
}

static int confine(const struct plan *plan, const char *objects, int answers)
{
    /* Root's workspace may be anybody's. The filter leaves this capability only reading. */
    uint64_t kept = geteuid() == 0 ? CAPABILITY(CAP_DAC_OVERRIDE) : NO_CAPABILITIES;
    if (dup2(answers, ANSWER_FD) < 0 || close_range(ANSWER_FD + 1, INT_MAX, 0) < 0)
        return -1;
    if (close_range(0, ANSWER_FD - 1, 0) < 0 || rights_keep_only(kept) < 0)
        return -1;
    if (allow_only_reading(objects, plan->landlock_abi) < 0)
        return -1;
    return rights_load_filter(&history_filter);
}

struct inquiry {
    const struct plan *plan;
    const char *objects;
    tip_list log;
    const query_list *queries;
};

static int search_history(const struct inquiry *inquiry, struct arena *arena, int answers)
{
    struct libgit git = {0};
    struct walk walk = {.arena = arena, .unanswered = inquiry->queries->count};
    each (query, *inquiry->queries)
        if (add_question(&walk, query) < 0)
            return -1;
    walk.answers = arena_alloc(arena, walk.questions.count);
    if (arena->failed || libgit_start(&git, NULL) < 0)
        return -1;
    memset(walk.answers, UNANSWERED, walk.questions.count);
    if (confine(inquiry->plan, inquiry->objects, answers) < 0)
        return -1;
    if (libgit_store_open(&walk.store, &git, inquiry->objects) < 0)
        return -1;
    walk.deadline = clock_now() + SEARCH_TIME;
    each (tip, inquiry->log)
        walk_from(&walk, tip);
    return fd_write_all(ANSWER_FD, walk.answers, walk.questions.count);
}

/* Returns false if the child takes too long. */
static bool read_answers(int answers, query_list *queries)
{
    uint64_t deadline = clock_now() + PATIENCE;
    each (query, *queries) {
        char answer;
        uint64_t now = clock_now();
        if (now >= deadline || !fd_ready(answers, POLLIN, deadline - now))
            return false;
        if (read(answers, &answer, 1) != 1)
            return true;
        if (answer == OWN)
            query->is_own = true;
    }
    return true;
}

static void ask_child(struct protector *protector, const struct inquiry *inquiry,
                      query_list *queries)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    cleanup_fd int ours = ends[0];
    cleanup_fd int theirs = ends[1];
    pid_t child = fork();
    if (child < 0)
        return;
    if (child == 0) {
        struct arena arena = {0};
        (void)search_history(inquiry, &arena, theirs);
        syscall(SYS_exit_group, EXIT_SUCCESS);
    }
    fd_close(&theirs);
    /* A command can make it wait, with a FIFO among the objects. That works only once. */
    if (!read_answers(ours, queries))
        protector->gave_up_on_history = true;
    kill(child, SIGKILL);
    child_reap(child);
}

void history_ask(struct protector *protector, query_list *queries)
{
    cleanup_arena struct arena arena = {0};
    each (checkout, protector->view.checkouts) {
        const struct project *project = tips_project(protector, checkout);
        if (!project || !queries->count || protector->gave_up_on_history)
            continue;
        struct inquiry inquiry = {.plan = protector->plan,
                                  .objects = path_join(&arena, checkout->common, "objects"),
                                  .log = tips_load(&arena, project),
                                  .queries = queries};
        if (inquiry.log.count && !arena.failed)
            ask_child(protector, &inquiry, queries);
    }
}
