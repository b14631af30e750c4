/*
 * Random edits on both ends, kills, I/O errors and a full disk, through the mirror's real code.
 * Usage: mirror-properties [FIRST-SEED COUNT]. It works on a tmpfs in namespaces of its own.
 */
#include "mirror_test.h"

#include "common/base/file.h"
#include "common/base/path.h"

#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

enum { SKIPPED = 77, ROUNDS = 5, SEEDS = 250 };
#define ROOMY "size=64m"

enum scenario { CALM, HOST_EDITS, FULL_DISK, IO_ERROR, KILL, SCENARIO_COUNT };

struct end {
    struct mirror mirror;
    struct channel link;
    struct mirrored_tree trees[2];
    struct end *peer;
};

/* Shows that the seeds reach what they are for. */
struct tally {
    unsigned conflicts, held_back, kills;
};

static struct end host, guest;
static struct arena names;
static struct tally *tally;
static unsigned seed;
static bool host_interferes, disk_is_full;

_Noreturn void fail_test(const char *what, int line)
{
    fprintf(stderr, "seed %u, line %d: %s (errno: %s)\n", seed, line, what, strerror(errno));
    _exit(1);
}

/* Hands the peer all that `end` has sent. The host may edit between any two messages. */
static int deliver(void *context)
{
    struct end *end = context;
    struct end *peer = end->peer;
    for (;;) {
        cleanup_message struct message message = {0};
        require(channel_flush(&end->link) == 0);
        int received = channel_receive(&peer->link, &message);
        require(received >= 0);
        if (!received && !end->link.out.length)
            return 0;
        if (!received)
            continue;
        bool was_armed = faults.armed;
        faults.armed = false;
        if (host_interferes && random_below(12) == 0)
            edit_at_random("host/tree", !disk_is_full);
        faults.armed = true;
        require(mirror_receive(&peer->mirror, &message) == 0);
        faults.armed = was_armed;
    }
}

/* One end's turn. The notes of it are left in the other's mirror. */
static void take_turn(struct end *sender)
{
    struct end *receiver = sender->peer;
    mirror_clear_notes(&host.mirror);
    mirror_clear_notes(&guest.mirror);
    require(mirror_send(&sender->mirror) == 0);
    deliver(sender);
    faults.armed = true;
    require(mirror_commit(&receiver->mirror) == 0);
    faults.armed = false;
    deliver(receiver);
}

static void open_end(struct end *end, struct end *peer, const char *side, int link)
{
    const char *top = path_real(&names, side);
    *end = (struct end){.link = {.fd = link, .bulk = true},
                        .trees = {{path_join(&names, top, "tree"), true, true},
                                  {path_join(&names, top, "single"), true, true}},
                        .peer = peer};
    end->mirror = (struct mirror){.trees = {end->trees, COUNT(end->trees)},
                                  .peer_retries = true,
                                  .staging_folder = path_join(&names, top, "staging"),
                                  .link = &end->link,
                                  .flush = deliver,
                                  .context = end};
    require(mkdir(end->trees[0].path, 0755) == 0);
    require(mknod(end->trees[1].path, S_IFREG | 0600, 0) == 0);
    if (end == &guest)
        end->mirror.rules = mirror_guest_rules;
    require(mkdir(end->mirror.staging_folder, 0700) == 0);
}

static void open_ends(void)
{
    int pair[2];
    require(channel_pair(pair) == 0);
    open_end(&host, &guest, "host", pair[0]);
    open_end(&guest, &host, "guest", pair[1]);
    require(mirror_adopt(&guest.mirror) == 0);
}

static void resize_host_disk(const char *size)
{
    require(mount(NULL, "host", NULL, MS_REMOUNT, size) == 0);
    disk_is_full = !equal(size, ROOMY);
}

static void fill_host_disk(void)
{
    struct statvfs disk;
    require(statvfs("host", &disk) == 0);
    unsigned long blocks = disk.f_blocks - disk.f_bfree + random_below(6);
    resize_host_disk(arena_printf(&names, "nr_blocks=%lu", blocks));
}

/* This holds at every moment: after a kill, and after a failure too. */
static struct census check_host_lost_nothing(bool killed)
{
    struct census all;
    struct census single;
    struct census staging;
    census_take("host", &all);
    census_take("host/single", &single);
    census_take("host/staging", &staging);
    for (unsigned token = 0; token < ledger->tokens; token++) {
        require(all.tokens[token] || !ledger->host_had[token] || ledger->deleted[token]);
        if (all.tokens[token])
            ledger->host_had[token] = true;
    }
    /* A single file is written in place, while the staging folder has its new content whole. */
    bool cut_in_place = killed && staging.asides;
    require(all.torn == (cut_in_place ? single.torn : 0));
    require(all.filled == 0);
    return all;
}

static void check_all_work_arrived(const struct census *on_host)
{
    for (unsigned token = 0; token < ledger->tokens; token++)
        require(on_host->tokens[token] || ledger->deleted[token]);
}

static void check_trees_are_equal(void)
{
    for (size_t i = 0; i < COUNT(host.trees); i++) {
        struct census on_host;
        struct census in_guest;
        census_take(host.trees[i].path, &on_host);
        census_take(guest.trees[i].path, &in_guest);
        require(on_host.hash == in_guest.hash && in_guest.filled == 0);
    }
}

static void edit_side(const char *side, unsigned most)
{
    for (unsigned count = random_below(most + 1); count > 0; count--)
        edit_at_random(path_join(&names, side, "tree"), true);
    if (most && random_below(4) == 0)
        write_token(path_join(&names, side, "single"), random_below(2) ? O_APPEND : O_TRUNC);
}

/* Returns whether all came back. */
static bool copy_back(enum scenario scenario)
{
    struct census in_guest;
    struct census before;
    census_take("guest/tree", &in_guest);
    census_take("host/tree", &before);
    if (scenario == FULL_DISK)
        fill_host_disk();
    faults.kills = scenario == KILL;
    if (scenario == KILL || scenario == IO_ERROR)
        faults.calls_left = 1 + random_below(30);
    take_turn(&guest);
    faults.calls_left = 0;
    resize_host_disk(ROOMY);

    const struct mirror *notes = &host.mirror;
    struct census now = check_host_lost_nothing(false);
    bool said = notes->problem.count || notes->conflict.count || notes->stranded.count;
    if (!notes->problem.count)
        check_all_work_arrived(&now);
    /* Nothing is put beside its place without a word. */
    if (!said && !in_guest.asides && !before.asides) {
        struct census tree;
        census_take("host/tree", &tree);
        require(tree.asides == 0);
    }
    if (scenario == CALM) {
        require(!said && now.asides == 0);
        check_trees_are_equal();
    }
    tally->conflicts += notes->conflict.count ? 1 : 0;
    tally->held_back += notes->held_back ? 1 : 0;
    return !notes->problem.count;
}

static void run_session(enum scenario scenario)
{
    unsigned host_edits = scenario == CALM ? 0 : random_below(6);
    open_ends();
    bool lasting = random_below(3) > 0;
    host.mirror.peer_retries = lasting;
    faults.lacks_tmpfile = random_below(4) == 0;
    write_token("host/single", O_TRUNC);
    for (int count = 0; count < 20; count++)
        edit_at_random("host/tree", true);
    for (int round = 0; round < ROUNDS; round++) {
        take_turn(&host);
        host_interferes = host_edits && random_below(2);
        edit_side("guest", 10);
        edit_side("host", host_edits);
        if (!copy_back(scenario) && !lasting)
            return;
        /* Between two commands the host edits, and so may a job in the background. */
        edit_side("host", 3);
        edit_side("guest", host_edits);
    }
    /* Once the faults and the edits stop, all work arrives, and the ends agree. */
    host_interferes = false;
    take_turn(&host);
    require(copy_back(HOST_EDITS));
    take_turn(&host);
    require(!guest.mirror.problem.count && !guest.mirror.conflict.count);
    check_trees_are_equal();
}

/* Runs `body` in a child on fresh disks. Returns whether it was killed. */
static bool run_apart(void (*body)(void))
{
    int status = 0;
    require(mount("tmpfs", "host", "tmpfs", 0, ROOMY) == 0);
    require(mount("tmpfs", "guest", "tmpfs", 0, ROOMY) == 0);
    memset(ledger, 0, sizeof *ledger);
    pid_t child = fork();
    if (child == 0) {
        body();
        _exit(0);
    }
    require(child > 0 && waitpid(child, &status, 0) == child);
    bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (killed)
        check_host_lost_nothing(true);
    require(killed || status == 0);
    require(umount("host") == 0 && umount("guest") == 0);
    return killed;
}

static void run_seed(void)
{
    random_seed(seed * 2654435761U);
    run_session(seed % SCENARIO_COUNT);
}

struct cost {
    size_t looks, memory;
};

/* Copies a tree in, renames it in the guest, and copies that back. */
static struct cost cost_of_tree(unsigned files)
{
    require(mkdir("host/tree/old", 0755) == 0);
    for (unsigned file = 0; file < files; file++) {
        char path[64];
        snprintf(path, sizeof path, "host/tree/old/%u", file);
        require(mknod(path, S_IFREG | 0644, 0) == 0);
    }
    struct cost before = {faults.looks, mallinfo2().uordblks};
    take_turn(&host);
    require(rename("guest/tree/old", arena_printf(&names, "guest/tree/%u", files)) == 0);
    take_turn(&guest);
    require(!file_exists(AT_FDCWD, "host/tree/old"));
    require(file_exists(AT_FDCWD, arena_printf(&names, "host/tree/%u/%u", files, files - 1)));
    return (struct cost){faults.looks - before.looks, mallinfo2().uordblks - before.memory};
}

static void check_cost_is_in_proportion(void)
{
    open_ends();
    for (unsigned files = 1000; files <= 16000; files *= 16) {
        struct cost cost = cost_of_tree(files);
        printf("%u files: %zu looks, %zu bytes kept\n", files, cost.looks, cost.memory);
        require(cost.looks >= files && cost.looks < 12 * files);
        require(cost.memory < 1024 * files + MIB);
    }
    fflush(stdout);
}

static int enter_private_namespaces(void)
{
    uid_t uid = getuid();
    gid_t gid = getgid();
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
        return -1;
    require(file_printf(AT_FDCWD, "/proc/self/setgroups", "deny") == 0);
    require(file_printf(AT_FDCWD, "/proc/self/uid_map", "0 %u 1", uid) == 0);
    require(file_printf(AT_FDCWD, "/proc/self/gid_map", "0 %u 1", gid) == 0);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return -1;
    require(mount("tmpfs", "/tmp", "tmpfs", 0, "size=1m") == 0);
    require(chdir("/tmp") == 0 && mkdir("host", 0755) == 0 && mkdir("guest", 0755) == 0);
    return 0;
}

static void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED);
    return memory;
}

int main(int argc, char **argv)
{
    unsigned first = argc == 3 ? (unsigned)strtoul(argv[1], NULL, 10) : 0;
    unsigned count = argc == 3 ? (unsigned)strtoul(argv[2], NULL, 10) : SEEDS;
    if (enter_private_namespaces() < 0) {
        printf("skipped: no user and mount namespace can be made here\n");
        return SKIPPED;
    }
    ledger = shared_memory(sizeof *ledger);
    tally = shared_memory(sizeof *tally);
    require(!run_apart(check_cost_is_in_proportion));
    for (seed = first; seed < first + count; seed++)
        if (run_apart(run_seed))
            tally->kills++;
    printf("%u seeds: %u turns with conflicts, %u held back, %u kills\n", count, tally->conflicts,
           tally->held_back, tally->kills);
    unsigned expected = count / 10;
    require(tally->conflicts >= expected && tally->held_back >= expected);
    require(tally->kills >= expected);
    return 0;
}
