/* What the relay prepares once, before the sandbox exists. */
#include "common/base/file.h"
#include "relay/intercept/exchange.h"
#include "relay/intercept/java_store.h"
#include "relay/interceptor.h"

int interceptor_load_libraries(void)
{
    return libraries_load();
}

static int write_trust_files(const struct interceptor *interceptor, int file)
{
    cleanup_buf struct buf pem = {0};
    cleanup_buf struct buf java = {0};
    cleanup_buf struct buf encoded = {0};
    if (authority_export(&interceptor->authority, &pem) < 0)
        return -1;
    buf_puts(&pem, interceptor->settings->roots);
    buf_puts(&pem, interceptor->settings->other_roots);
    if (java_store_write(buf_text(&pem), &java) < 0)
        return -1;
    struct trust_files files = {buf_text(&pem), buf_text(&java), java.length};
    trust_files_codec(&(struct codec){.out = &encoded}, &files);
    if (pem.failed || java.failed || encoded.failed)
        return fail_with(ENOMEM);
    return fd_write_all(file, encoded.data, encoded.length);
}

int interceptor_start(struct relay *relay, int trust_file)
{
    struct interceptor *interceptor = arena_alloc(&relay->arena, sizeof *interceptor);
    if (!interceptor)
        return fail_with(ENOMEM);
    relay->interceptor = interceptor;
    interceptor->settings = &relay->interception;
    if (scrub_list_make(&relay->arena, &relay->interception.secrets, &interceptor->scrub) < 0)
        return -1;
    if (authority_make(&interceptor->authority) < 0)
        return -1;
    return write_trust_files(interceptor, trust_file);
}
