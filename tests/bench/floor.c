/*
 * The floor: the kernel calls that the default sandbox needs, in one process and its child, with
 * no plan, init, supervision or report. It checks nothing that it need not, and protects nobody.
 *
 * Usage: floor FILTER STEP... -- PROGRAM, where a step is a letter and a path: d folder, f file,
 * b bound folder, B bound file, t tmpfs, p proc, y devpts, l link (PATH=TEXT), and for cgroup v1
 * g group, s setting (FILE=VALUE). A first step "k" adds the two processes that protections need,
 * with none of their work: a keeper that runs from a sealed copy of this small program, and an
 * init.
 */
#include "../../lib/common/host/mount_calls.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STATUS_FD = 100 };

static int must(long result, const char *what)
{
    if (result < 0) {
        perror(what);
        _exit(1);
    }
    return (int)result;
}

static void put(int dir, const char *path, const char *text)
{
    int fd = must(openat(dir, path, O_WRONLY), path);
    must(write(fd, text, strlen(text)), path);
    close(fd);
}

static char *split(char *step)
{
    char *value = strchrnul(step, '=');
    *value = '\0';
    return value + 1;
}

static void enter_groups(char **steps)
{
    for (int group = -1; *steps; steps++) {
        char *name = *steps + 1;
        if (**steps == 'g') {
            must(mkdir(name, 0700), name);
            group = must(open(name, O_PATH | O_CLOEXEC), name);
        } else if (**steps == 's') {
            const char *value = split(name);
            put(group, name, value);
        }
    }
}

static void grant(int rules, const char *path, uint64_t rights)
{
    struct __attribute__((packed)) {
        uint64_t rights;
        int fd;
    } rule = {rights, open(path, O_PATH | O_CLOEXEC)};
    syscall(SYS_landlock_add_rule, rules, 1, &rule, 0);
}

static void add(char *step, int rules)
{
    char *inside = step + 2;
    if (strchr("dbtpy", *step))
        mkdir(inside, 0755);
    if (strchr("fB", *step))
        mknod(inside, S_IFREG | 0444, 0);
    if (*step == 'l') {
        const char *text = split(inside);
        must(symlink(text, inside), step);
    } else if (*step == 'b' || *step == 'B') {
        struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
        must(mount(step + 1, inside, NULL, MS_BIND | MS_REC, NULL), step);
        must(mount_setattr(AT_FDCWD, inside, AT_RECURSIVE, &change, sizeof change), step);
    } else if (strchr("tpy", *step)) {
        const char *type = *step == 't' ? "tmpfs" : *step == 'p' ? "proc" : "devpts";
        must(mount(type, inside, type, MS_NOSUID, NULL), step);
        grant(rules, inside, 0x3fff);
    }
}

static void confine(char **steps, const char *map)
{
    struct ifreq lo = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[2] = {0};
    int rules = (int)syscall(SYS_landlock_create_ruleset, &(uint64_t){0x3fff}, 8, 0);
    put(AT_FDCWD, "/proc/self/uid_map", map);
    put(AT_FDCWD, "/proc/self/setgroups", "deny");
    put(AT_FDCWD, "/proc/self/gid_map", map);
    must(ioctl(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &lo), "lo");
    enter_groups(steps);
    must(unshare(CLONE_NEWCGROUP), "unshare");
    must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "private");
    must(mount("tmpfs", "/tmp", "tmpfs", 0, NULL), "root");
    must(chdir("/tmp"), "root");
    grant(rules, ".", 0xd);
    for (; *steps; steps++)
        add(*steps, rules);
    must(mount(NULL, ".", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY, NULL), "read-only");
    must(syscall(SYS_pivot_root, ".", "."), "pivot_root");
    must(umount2(".", MNT_DETACH), "umount");
    for (unsigned long capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0;)
        capability++;
    must(syscall(SYS_capset, &header, none), "capset");
    must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "no_new_privs");
    syscall(SYS_landlock_restrict_self, rules, 0);
}

/* posix_spawn would first reset each signal. */
static void spawn(const char *path, char **argv, char **variables)
{
    // NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): fork would copy the page tables.
    if (vfork() == 0) {
        execve(path, argv, variables);
        _exit(1);
    }
}

/* Returns only in the copy. The caller leaves as soon as it hears that the program has ended. */
static void restart_from_sealed_copy(char **argv)
{
    int ends[2];
    char status = 1;
    char path[32];
    if (getenv("IS_COPY"))
        return;
    int copy = must(memfd_create("floor", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd");
    must(sendfile(copy, open(argv[0], O_RDONLY | O_CLOEXEC), NULL, INT_MAX), argv[0]);
    must(fcntl(copy, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE), "seal");
    must(pipe(ends), "pipe");
    must(dup2(ends[1], STATUS_FD), "dup2");
    snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    spawn(path, argv, (char *[]){(char *)"IS_COPY=1", NULL});
    close(ends[1]);
    close(STATUS_FD);
    must(read(ends[0], &status, 1), "status");
    _exit(status);
}

static void run_below_init(char **argv)
{
    int status = 1;
    spawn(argv[0], argv, environ);
    wait(&status);
    must(write(STATUS_FD, &(bool){status != 0}, 1), "status");
    _exit(0);
}

int main(int argc, char **argv)
{
    static struct sock_filter code[BPF_MAXINSNS];
    char map[32];
    int status = 1;
    if (argc < 4)
        return 2;
    bool is_supervised = *argv[2] == 'k';
    if (is_supervised)
        restart_from_sealed_copy(argv);
    int size = must(read(open(argv[1], O_RDONLY | O_CLOEXEC), code, sizeof code), argv[1]);
    struct sock_fprog filter = {(unsigned short)((size_t)size / sizeof *code), code};
    snprintf(map, sizeof map, "%u %u 1", getuid(), getuid());
    argv[argc - 2] = NULL;
    if (must(syscall(SYS_clone,
                     CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                         CLONE_NEWNET | SIGCHLD,
                     0, 0, 0, 0),
             "clone") == 0) {
        confine(argv + 2, map);
        must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter), "seccomp");
        if (is_supervised)
            run_below_init(argv + argc - 1);
        must(execv(argv[argc - 1], argv + argc - 1), "exec");
    }
    wait(&status);
    for (char **step = argv + 2; *step; step++)
        if (**step == 'g')
            must(rmdir(*step + 1), *step);
    return status != 0;
}
