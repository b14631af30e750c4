/* Small actions for the system tests. Every loop is bounded, except "bomb", which only guests run.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Makes `count` processes in all. Each returns; only the first gets 1. */
static int become_many(long count)
{
    for (long i = 1; i < count; i++)
        if (fork() == 0)
            return 0;
    return 1;
}

static int join(int first)
{
    while (first && wait(NULL) > 0)
        continue;
    return 0;
}

static int forks(const long *n)
{
    long made = 0;
    for (pid_t pid; made < n[0] && (pid = fork()) >= 0; made++)
        if (pid == 0) {
            /* Where nothing ends the children, the test still need not wait for them. */
            close(STDOUT_FILENO);
            close(STDERR_FILENO);
            _exit((int)sleep(20));
        }
    printf("%ld\n", made);
    return made < n[0];
}

/* MEBIBYTES PROCESSES: touches that much in all, and holds it. */
static int touch(const long *n)
{
    int first = become_many(n[1]);
    size_t size = ((size_t)n[0] << 20) / (size_t)(n[1] > 0 ? n[1] : 1);
    volatile char *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t at = 0; at < size; at += 4096)
        memory[at] = 1;
    usleep((useconds_t)n[2] * 1000);
    return join(first);
}

static int reserve(const long *n)
{
    return mmap(NULL, (size_t)n[0] << 20, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == MAP_FAILED;
}

/* PROCESSES SECONDS */
static int spin(const long *n)
{
    double end = seconds() + (double)n[1];
    int first = become_many(n[0]);
    while (seconds() < end)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    return join(first);
}

static int bomb(const long *n)
{
    (void)n;
    if (access("/in-a-guest", F_OK) < 0)
        return 2;
    for (;;)
        fork();
}

static int say(long result)
{
    return puts(result < 0 ? strerrorname_np(errno) : "ok") < 0;
}

/* TIMES NUMBER ARGUMENT... */
static int call(const long *n)
{
    long result = 0;
    pid_t self = getpid();
    for (long i = 0; i < n[0]; i++)
        result = syscall(n[1], n[2], n[3], n[4], 0, 0, 0);
    if (getpid() != self)
        _exit(0);
    return say(result);
}

static int call32(const long *n)
{
    int result = -ENOSYS;
#ifdef __x86_64__
    __asm__ volatile("int $0x80"
                     : "=a"(result)
                     : "a"(n[0]), "b"(n[1]), "c"(n[2]), "d"(n[3])
                     : "memory", "r8", "r9", "r10", "r11");
#endif
    (void)n;
    errno = -result;
    return say(result);
}

static int capabilities(const long *n)
{
    cap_t own = cap_get_proc(), none = cap_init();
    int held = cap_compare(own, none) != 0;
    for (cap_value_t bit = 0; bit < cap_max_bits(); bit++)
        held += cap_get_bound(bit) == 1 || cap_get_ambient(bit) == 1;
    cap_free(own);
    cap_free(none);
    (void)n;
    return printf("%d\n", held) < 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(const long *);
    } actions[] = {
        {"forks", forks}, {"touch", touch}, {"reserve", reserve}, {"spin", spin},
        {"bomb", bomb},   {"call", call},   {"call32", call32},   {"capabilities", capabilities}};
    long numbers[6] = {0};
    for (int i = 2; i < argc && i < 8; i++)
        numbers[i - 2] = strtol(argv[i], NULL, 0);
    for (size_t i = 0; argc > 1 && i < sizeof actions / sizeof *actions; i++)
        if (strcmp(argv[1], actions[i].name) == 0)
            return actions[i].run(numbers);
    return 2;
}
