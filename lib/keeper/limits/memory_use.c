/* Adds up memory from what /proc says. */
#include "keeper/limits/memory_use.h"

#include "common/base/file.h"

#include <linux/kcmp.h>

#define MAPPINGS_TEXT_MAX (16 * MIB)
enum { BLOCK_SIZE = 512 };

struct memory_file {
    ino_t inode;
    uint64_t bytes;
};

typedef VEC(struct memory_file) memory_files;

static void list_memory_files(struct arena *arena, const struct process_facts *process,
                              memory_files *files)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/fd", process->pid, process->live_thread);
    cleanup_dir DIR *descriptors = dir_open(AT_FDCWD, path);
    each_entry (entry, descriptors) {
        char target[sizeof "/memfd:"] = "";
        struct stat status;
        /* Only memory files get a stat: on FUSE or NFS, a stat could block the keeper. */
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) < 0)
            continue;
        if (!equal(target, "/memfd:"))
            continue;
        if (fstatat(dirfd(descriptors), entry->d_name, &status, 0) == 0)
            *vec_push(arena, files) =
                (struct memory_file){status.st_ino, (uint64_t)status.st_blocks * BLOCK_SIZE};
    }
}

static int by_inode(const void *a, const void *b)
{
    ino_t first = ((const struct memory_file *)a)->inode;
    ino_t second = ((const struct memory_file *)b)->inode;
    if (first == second)
        return 0;
    return first < second ? -1 : 1;
}

uint64_t memory_in_open_files(const process_list *processes)
{
    cleanup_arena struct arena arena = {0};
    memory_files files = {0};
    each (process, *processes)
        list_memory_files(&arena, process, &files);
    if (!files.count)
        return 0;
    qsort(files.items, files.count, sizeof *files.items, by_inode);
    uint64_t bytes = 0;
    /* Several descriptors can lead to one file. */
    each (file, files)
        if (file == files.items || file[-1].inode != file->inode)
            bytes += file->bytes;
    return bytes;
}

uint64_t memory_resident(const process_list *processes)
{
    uint64_t bytes = 0;
    each (process, *processes)
        bytes += process->resident;
    return bytes;
}

/* Between vfork and exec, a child shows all of its parent's memory as its own. */
static bool borrows_parents_memory(const struct process_facts *process)
{
    return syscall(SYS_kcmp, process->pid, process->parent, KCMP_VM, 0, 0) == 0;
}

/* The names that smaps gives MAP_SHARED | MAP_ANONYMOUS mappings and System V segments. */
static bool lies_in_no_folder(const char *name)
{
    return equal(name, "/dev/zero (deleted)") || after(name, "/SYSV");
}

/* The process's part of the shared memory that no file holds. */
static uint64_t shared_without_file(const struct process_facts *process)
{
    char path[64];
    cleanup_buf struct buf text = {0};
    snprintf(path, sizeof path, "/proc/%d/task/%d/smaps", process->pid, process->live_thread);
    /* A part of a very long list is still of use. */
    (void)file_read(AT_FDCWD, path, &text, MAPPINGS_TEXT_MAX);
    uint64_t bytes = 0;
    bool without_file = false;
    char *rest = text.data;
    while (rest) {
        const char *line = strsep(&rest, "\n");
        const char *name = strchr(line, '/');
        if (name)
            without_file = lies_in_no_folder(name);
        if (without_file && after(line, "Pss:")) {
            bytes += keyed_number(line, "Pss:") * KIB;
            without_file = false;
        }
    }
    return bytes;
}

struct page_totals {
    uint64_t anonymous;
    uint64_t shared;
    uint64_t shared_without_file; /* A part of `shared`. */
};

/*
 * After smaps_rollup could not be read, tells whether the process holds memory all the same. It may
 * have made itself undumpable to hide its memory, or the kernel may lack that file.
 */
static bool is_only_unreadable(const struct process_facts *process)
{
    if (errno == EACCES)
        return true;
    return errno == ENOENT && process_alive(process);
}

static void add_pages(struct page_totals *totals, const struct process_facts *process,
                      uint64_t in_files)
{
    char path[64];
    char text[2048];
    snprintf(path, sizeof path, "/proc/%d/task/%d/smaps_rollup", process->pid,
             process->live_thread);
    if (file_read_short(AT_FDCWD, path, text, sizeof text) < 0) {
        if (is_only_unreadable(process))
            totals->anonymous += process->resident;
        return;
    }
    totals->anonymous += (keyed_number(text, "Pss_Anon:") + keyed_number(text, "SwapPss:")) * KIB;
    uint64_t mapped = keyed_number(text, "Pss_Shmem:") * KIB;
    totals->shared += mapped;
    /* Reading every mapping is slow, and changes the sum by at most the smaller of these. */
    if (mapped >= MIB && in_files >= MIB)
        totals->shared_without_file += shared_without_file(process);
}

uint64_t memory_exact(const process_list *processes, uint64_t in_files)
{
    struct page_totals totals = {0};
    each (process, *processes)
        if (!borrows_parents_memory(process))
            add_pages(&totals, process, in_files);
    /* The rest of the shared memory may be the same pages as the files'. */
    return totals.anonymous + larger(totals.shared, in_files + totals.shared_without_file);
}
