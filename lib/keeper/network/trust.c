/* The one time that the keeper waits for the relay, which has read nothing of a command's yet. */
#include "keeper/network/trust.h"

#include "common/base/file.h"
#include "common/network/interception.h"
#include "keeper/network/network_state.h"
#include "keeper/network/relay_reports.h"

#define RELAY_START_PATIENCE (20 * SECOND)
#define TRUST_FILES_MAX (32 * MIB)

static int wait_until_ready(struct network *network, sbx_error **err)
{
    struct relay_process *relay = &network->relay;
    struct relay_report report = {.type = REPORT_FAILURE, .failure = {STEP_SETUP, relay->error}};
    uint64_t deadline = clock_now() + RELAY_START_PATIENCE;
    int received = 0;
    while (relay->pid && received == 0 && clock_now() < deadline) {
        relay_process_flush(relay);
        (void)poll(&(struct pollfd){.fd = relay->reports, .events = POLLIN}, 1, 100);
        received = relay_process_receive(relay, &report);
    }
    if (relay->pid && received <= 0)
        return fail(err, EIO, "the network relay did not start");
    if (report.type == REPORT_READY)
        return 0;
    return fail(err, EIO, "%s", failure_as_note(&network->arena, &report.failure));
}

static void fill_mounts(struct plan *plan, const struct trust_files *files)
{
    each (mount, plan->mounts) {
        if (mount->origin == ORIGIN_TRUST_PEM)
            mount->text = files->pem;
        if (mount->origin == ORIGIN_TRUST_JAVA) {
            mount->text = files->java;
            mount->size = files->java_size;
        }
    }
}

/* A VM makes its own root, from a plan that travels within the monitor's. */
static int fill_guest_plan(struct arena *arena, struct monitor *monitor,
                           const struct trust_files *files)
{
    cleanup_buf struct buf bytes = {0};
    struct plan guest = {0};
    if (codec_decode(plan_codec, &guest, monitor->guest_plan, monitor->guest_plan_size, arena) < 0)
        return -1;
    fill_mounts(&guest, files);
    plan_codec(&(struct codec){.out = &bytes}, &guest);
    char *kept = arena_alloc(arena, bytes.length);
    if (!kept || bytes.failed)
        return fail_with(ENOMEM);
    monitor->guest_plan = memcpy(kept, bytes.data, bytes.length);
    monitor->guest_plan_size = bytes.length;
    return 0;
}

static int read_files(struct network *network, struct trust_files *files)
{
    cleanup_buf struct buf bytes = {0};
    cleanup_fd int file = fd_take(&network->trust_file);
    if (lseek(file, 0, SEEK_SET) < 0 || fd_read_all(file, &bytes, TRUST_FILES_MAX) < 0)
        return -1;
    return codec_decode(trust_files_codec, files, buf_text(&bytes), bytes.length, &network->arena);
}

int network_fill_trust_files(struct network *network, struct plan *plan, sbx_error **err)
{
    struct trust_files files = {0};
    if (wait_until_ready(network, err) < 0)
        return -1;
    if (read_files(network, &files) < 0)
        return fail_errno(err, "cannot read the relay's certificate");
    fill_mounts(plan, &files);
    if (plan->monitor.guest_plan_size &&
        fill_guest_plan(&network->arena, &plan->monitor, &files) < 0)
        return fail_errno(err, "cannot give the guest the relay's certificate");
    return 0;
}
