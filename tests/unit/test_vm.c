/* What the VM tiers need of the host's CPU, and of the link's channel. */
#include "common/base/channel.h"
#include "tiers/vm/cpu_features.h"
#include "unit.h"

#include <sys/socket.h>

TEST(a_cpu_needs_vmx_or_svm_among_its_flags)
{
    ck_assert(cpuinfo_has_virtualization("processor\t: 0\nflags\t\t: fpu vmx sse\nbugs\t: x\n"));
    ck_assert(cpuinfo_has_virtualization("processor\t: 0\nflags\t\t: fpu svm\n"));
    ck_assert(
        !cpuinfo_has_virtualization("processor\t: 0\nflags\t\t: svm_lock\nvmx flags : vmx\n"));
    ck_assert(!cpuinfo_has_virtualization(""));
}

/* A socket of packets shows where each write ends. */
TEST(a_channel_splits_a_long_message_into_writes_of_its_limit)
{
    static char data[40000];
    int pair[2];
    size_t total = 0;
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair), 0);
    cleanup_channel struct channel channel = {.fd = pair[0], .write_max = 16 * KIB};
    ck_assert_int_eq(
        channel_send_blocking(&channel, &(struct outgoing){.data = data, .size = sizeof data}), 0);
    for (;;) {
        ssize_t got = recv(pair[1], data, sizeof data, 0);
        if (got < 0)
            break;
        ck_assert_int_le(got, 16 * KIB);
        total += (size_t)got;
    }
    ck_assert_uint_gt(total, sizeof data);
}
