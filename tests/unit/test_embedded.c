/* The memory file that an embedded program runs from. */
#include "caller/run/embedded_program.h"
#include "common/base/file.h"
#include "unit.h"

#include <seccomp.h>
#include <sys/mman.h>

static const struct embedded_program program = {
    .name = "test", .role = "a program", .code = "code", .size = 4};

TEST(an_embedded_program_cannot_be_changed_through_its_file)
{
    char text[8] = "";
    char path[32];
    cleanup_fd int file = embedded_open(&program, NULL);
    ck_assert_int_ge(file, 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    cleanup_fd int reopened = open(path, O_RDWR);
    ck_assert_int_ge(reopened, 0);

    ck_assert(pwrite(reopened, "x", 1, 0) < 0 && errno == EPERM);
    ck_assert(ftruncate(reopened, 0) < 0 && errno == EPERM);
    ck_assert(fallocate(reopened, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4) < 0);
    ck_assert(mmap(NULL, 4, PROT_WRITE, MAP_SHARED, reopened, 0) == MAP_FAILED);
    void *shared = mmap(NULL, 4, PROT_READ, MAP_SHARED, reopened, 0);
    ck_assert(shared != MAP_FAILED);
    ck_assert(mprotect(shared, 4, PROT_WRITE) < 0 && errno == EACCES);

    ck_assert_int_eq(pread(file, text, sizeof text, 0), 4);
    ck_assert_str_eq(text, "code");
}

/* A filter gives the kernel's answer for a file whose pages it holds. */
TEST(an_embedded_program_loads_while_the_kernel_holds_its_pages)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    ck_assert_int_eq(seccomp_rule_add(filter, SCMP_ACT_ERRNO(EBUSY), SCMP_SYS(fcntl), 2,
                                      SCMP_A1(SCMP_CMP_EQ, F_ADD_SEALS),
                                      SCMP_A2(SCMP_CMP_MASKED_EQ, F_SEAL_WRITE, F_SEAL_WRITE)),
                     0);
    ck_assert_int_eq(seccomp_load(filter), 0);
    seccomp_release(filter);
    cleanup_fd int other = memfd_create("control", MFD_ALLOW_SEALING);
    ck_assert(fcntl(other, F_ADD_SEALS, F_SEAL_WRITE) < 0 && errno == EBUSY);

    cleanup_fd int file = embedded_open(&program, NULL);
    ck_assert_int_ge(file, 0);
}
