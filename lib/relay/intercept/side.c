/* Receives and sends through GnuTLS, or on the bare socket. */
#include "relay/intercept/side.h"

#include "common/network/address.h"

#include <sys/socket.h>

/* A held push, and a batch before it. */
#define WIRE_MAX (2 * MIB)

/* As recv, but with one system call for many records. */
static ssize_t pull(gnutls_transport_ptr_t context, void *data, size_t size)
{
    struct side *side = context;
    if (!side->unread.size) {
        ssize_t got = recv(side->socket, side->batch, sizeof side->batch, MSG_DONTWAIT);
        if (got <= 0)
            return got;
        side->unread = (struct slice){side->batch, (size_t)got};
    }
    size = smaller(size, side->unread.size);
    memcpy(data, side->unread.data, size);
    slice_skip(&side->unread, size);
    return (ssize_t)size;
}

/* A peer that asks for answers in TLS itself, and reads none, must not make the queue grow. */
static ssize_t push(gnutls_transport_ptr_t context, const void *data, size_t size)
{
    struct side *side = context;
    if (side->wire.length > WIRE_MAX)
        return fail_with(ENOBUFS);
    buf_add(&side->wire, data, size);
    if (side->wire.failed)
        return fail_with(ENOMEM);
    return (ssize_t)size;
}

/* Returns whether any of it has gone. */
static bool send_wire(struct side *side)
{
    if (!side->wire.length)
        return false;
    ssize_t sent =
        send(side->socket, side->wire.data, side->wire.length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return false;
    if (sent < 0)
        side->is_broken = true;
    buf_drop(&side->wire, sent < 0 ? side->wire.length : (size_t)sent);
    return true;
}

static int begin(struct side *side, unsigned role, gnutls_certificate_credentials_t credentials)
{
    static unsigned char http[] = "http/1.1";
    const gnutls_datum_t protocol = {http, sizeof http - 1};
    if (tls_library.gnutls_init(&side->tls, role | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL) < 0) {
        side->tls = NULL;
        return -1;
    }
    side->is_shaking_hands = true;
    tls_library.gnutls_transport_set_ptr(side->tls, side);
    tls_library.gnutls_transport_set_pull_function(side->tls, pull);
    tls_library.gnutls_transport_set_push_function(side->tls, push);
    /* The command has time limits of its own, as it would on a direct connection. */
    tls_library.gnutls_handshake_set_timeout(side->tls, 0);
    if (tls_library.gnutls_set_default_priority(side->tls) < 0)
        return -1;
    if (tls_library.gnutls_credentials_set(side->tls, GNUTLS_CRD_CERTIFICATE, credentials) < 0)
        return -1;
    return tls_library.gnutls_alpn_set_protocols(side->tls, &protocol, 1, 0);
}

int side_begin_as_server(struct side *side, gnutls_certificate_credentials_t credentials)
{
    return begin(side, GNUTLS_SERVER, credentials);
}

int side_begin_as_client(struct side *side, gnutls_certificate_credentials_t roots,
                         const char *host, gnutls_typed_vdata_st checks[2])
{
    static unsigned char purpose[] = GNUTLS_KP_TLS_WWW_SERVER;
    struct address address;
    if (begin(side, GNUTLS_CLIENT, roots) < 0)
        return -1;
    checks[0] = (gnutls_typed_vdata_st){GNUTLS_DT_DNS_HOSTNAME, (unsigned char *)host, 0};
    checks[1] = (gnutls_typed_vdata_st){GNUTLS_DT_KEY_PURPOSE_OID, purpose, 0};
    tls_library.gnutls_session_set_verify_cert2(side->tls, checks, 2, 0);
    if (address_parse(host, &address))
        return 0;
    return tls_library.gnutls_server_name_set(side->tls, GNUTLS_NAME_DNS, host, strlen(host));
}

bool side_shake_hands(struct side *side)
{
    if (!side->is_shaking_hands)
        return send_wire(side);
    int result = tls_library.gnutls_handshake(side->tls);
    bool has_sent = send_wire(side);
    if (result == GNUTLS_E_AGAIN)
        return has_sent || side->unread.size;
    if (result < 0 && !tls_library.gnutls_error_is_fatal(result))
        return true;
    side->is_shaking_hands = false;
    if (result < 0) {
        side->handshake_error = result;
        side->has_ended = true;
        side->is_broken = true;
        side->is_finished = true;
    }
    return true;
}

/* As recv. Many peers close without a word of TLS, and HTTP's framing then shows what is lacking.
 */
static ssize_t receive_through_tls(struct side *side)
{
    ssize_t got = tls_library.gnutls_record_recv(side->tls, side->room, sizeof side->room);
    if (got >= 0)
        return got;
    if (got == GNUTLS_E_PREMATURE_TERMINATION)
        return 0;
    /* GnuTLS also says this after a message of its own, such as a ticket, with data behind it. */
    if (got == GNUTLS_E_AGAIN && side->unread.size)
        return fail_with(EINTR);
    if (got == GNUTLS_E_AGAIN)
        return fail_with(recv(side->socket, side->room, 1, MSG_PEEK | MSG_DONTWAIT) < 0 ? errno
                                                                                        : EINTR);
    bool goes_on = got != GNUTLS_E_REHANDSHAKE && !tls_library.gnutls_error_is_fatal((int)got);
    return fail_with(goes_on ? EINTR : ECONNRESET);
}

bool side_receive(struct side *side)
{
    ssize_t got;
    if (side->input.size || side->has_ended || side->is_shaking_hands)
        return false;
    if (side->tls)
        got = receive_through_tls(side);
    else
        got = pull(side, side->room, sizeof side->room);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return errno == EINTR;
    side->has_ended = got <= 0;
    side->was_cut = got < 0;
    if (got > 0) {
        side->input = (struct slice){side->room, (size_t)got};
        side->received += (uint64_t)got;
    }
    return true;
}

static void move_to_wire(struct side *side)
{
    struct slice rest = {side->output.data, side->output.length};
    while (rest.size && !side->is_broken) {
        ssize_t taken;
        if (side->tls)
            taken = tls_library.gnutls_record_send(side->tls, rest.data, rest.size);
        else
            taken = push(side, rest.data, rest.size);
        if (taken < 0)
            side->is_broken = true;
        else
            slice_skip(&rest, (size_t)taken);
    }
    side->sent += side->output.length - rest.size;
    buf_truncate(&side->output, 0);
}

bool side_send(struct side *side)
{
    bool had_output = side->output.length > 0;
    if (side->is_shaking_hands)
        return false;
    move_to_wire(side);
    return send_wire(side) || had_output;
}

void side_finish(struct side *side)
{
    if (side->is_finished || side->is_shaking_hands || side->output.length)
        return;
    if (side->tls && !side->has_said_goodbye)
        (void)tls_library.gnutls_bye(side->tls, GNUTLS_SHUT_WR);
    side->has_said_goodbye = true;
    while (send_wire(side))
        continue;
    if (!side_is_flushed(side))
        return;
    shutdown(side->socket, SHUT_WR);
    side->is_finished = true;
}

void side_free(struct side *side)
{
    if (side->tls)
        tls_library.gnutls_deinit(side->tls);
    buf_free(&side->output);
    buf_free(&side->wire);
}
