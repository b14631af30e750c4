/*
 * Checks the relay's reports, and puts them into words.
 *
 * A relay that a command has taken over could write anything, and reports are read by people and
 * by models. So the sentences are made here, and only names and paths come from the relay.
 */
#include "keeper/network/relay_reports.h"

#include "common/network/proxy.h"
#include "common/network/request_rules.h"
#include "common/network/request_words.h"
#include "common/network/traffic.h"

enum { ERRNO_MAX = 4095, HTTP_STATUS_MAX = 999 };

/* A name or an address. "?" stands for a byte of a query that no name has. */
static bool is_host(const char host[HOST_NAME_SIZE])
{
    if (!memchr(host, '\0', HOST_NAME_SIZE))
        return false;
    return host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.:?")] == '\0';
}

static bool refusal_is_valid(const struct relay_refusal *refusal)
{
    if (refusal->kind >= REFUSAL_KINDS)
        return false;
    return is_host(refusal->host) && is_host(refusal->other);
}

static bool traffic_is_valid(const struct relay_traffic *traffic)
{
    if (memcmp(traffic->host, TRAFFIC_OTHER_HOSTS, sizeof TRAFFIC_OTHER_HOSTS) == 0)
        return traffic->port == 0;
    return is_host(traffic->host);
}

static bool proxy_trouble_is_valid(const struct relay_proxy_trouble *trouble)
{
    if (trouble->kind >= PROXY_TROUBLES || trouble->status > HTTP_STATUS_MAX)
        return false;
    return is_host(trouble->host);
}

static bool request_is_valid(const struct relay_request *request)
{
    if (request->verdict >= REQUEST_VERDICTS || request->status > HTTP_STATUS_MAX)
        return false;
    if (!is_host(request->host) || !request_word_is_valid(request->method, sizeof request->method))
        return false;
    if (!request_word_is_valid(request->path, sizeof request->path))
        return false;
    return request_word_is_valid(request->ref, sizeof request->ref) &&
           request_word_is_valid(request->secrets, sizeof request->secrets);
}

static bool is_errno_or_zero(int32_t code)
{
    return code >= 0 && code <= ERRNO_MAX;
}

bool report_is_valid(const struct relay_report *report)
{
    switch (report->type) {
    case REPORT_ANSWER:
        return report->answer.code == ANSWER_NOT_LISTED || is_errno_or_zero(report->answer.code);
    case REPORT_REFUSAL:
        return refusal_is_valid(&report->refusal);
    case REPORT_QUESTION:
        return is_host(report->question.host);
    case REPORT_TRAFFIC:
        return traffic_is_valid(&report->traffic);
    case REPORT_FAILURE:
        return report->failure.step < RELAY_STEPS && is_errno_or_zero(report->failure.code);
    case REPORT_PROXY:
        return proxy_trouble_is_valid(&report->proxy);
    case REPORT_REQUEST:
    case REPORT_REFUSED_REQUEST:
        return request_is_valid(&report->request);
    case REPORT_READY:
    case REPORT_PORT_USED:
    case REPORT_SYNCED:
    case REPORT_DRAINED:
        return true;
    default:
        return false;
    }
}

static const char *explain_private(struct arena *arena, const struct relay_refusal *refusal)
{
    char text[INET6_ADDRSTRLEN];
    const char *address = address_format(&refusal->address, text);
    if (!address_is_ipv4(&refusal->address))
        address = arena_printf(arena, "[%s]", text);
    return arena_printf(
        arena, "it leads to a private or local address; if you mean that, add --allow-host %s:%u",
        address, refusal->port);
}

struct violation refusal_as_violation(struct arena *arena, const struct relay_refusal *refusal)
{
    struct violation violation = {.host = refusal->host, .port = refusal->port};
    switch (refusal->kind) {
    case REFUSED_ADDRESS:
        violation.ip = refusal->host;
        break;
    case REFUSED_PRIVATE_NAME:
        violation.reason = explain_private(arena, refusal);
        break;
    case REFUSED_PRIVATE_ADDRESS:
        violation.ip = refusal->host;
        violation.reason = explain_private(arena, refusal);
        break;
    case REFUSED_OTHER_HOST:
        violation.host = refusal->other;
        violation.reason = arena_printf(
            arena, "it was named on a connection to %s, which may serve only that name",
            refusal->host);
        break;
    case REFUSED_UNREADABLE:
        violation.reason = arena_printf(
            arena, "the first TLS hello or HTTP request to %s could not be read", refusal->host);
        break;
    default:
        break;
    }
    return violation;
}

const char *failure_as_note(struct arena *arena, const struct relay_failure *failure)
{
    static const char *const steps[RELAY_STEPS] = {[STEP_SETUP] = "start",
                                                   [STEP_IDENTITY] = "leave uid 0",
                                                   [STEP_RIGHTS] = "drop its capabilities",
                                                   [STEP_LANDLOCK] = "enforce its Landlock rules",
                                                   [STEP_FILTER] = "load its syscall filter",
                                                   [STEP_AUTHORITY] = "make its certificate"};
    if (failure->step == STEP_LIBRARIES)
        return "--secret and rules on requests need the libraries GnuTLS, http-parser, Nettle and "
               "zlib (on Debian, install libgnutls30 and libhttp-parser2.9)";
    return arena_printf(arena, "the network relay could not %s: %s", steps[failure->step],
                        strerror(failure->code));
}

static const char *advise_on_proxy(const struct relay_proxy_trouble *trouble)
{
    if (trouble->status == HTTP_PROXY_LOGIN_NEEDED)
        return "give it a login that it accepts, as in HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT";
    if (trouble->status / 100 == HTTP_SERVER_ERROR_CLASS)
        return "check that the host is up, and that the proxy can reach it";
    if (trouble->kind == PROXY_REFUSED_REQUEST)
        return "if the proxy refused and not the host, have it allow the host, or add that to "
               "NO_PROXY";
    return "have the proxy allow that, or add the host to NO_PROXY";
}

const char *proxy_trouble_as_note(struct arena *arena, const struct relay_proxy_trouble *trouble)
{
    const char *host = trouble->host;
    if (strchr(host, ':'))
        host = arena_printf(arena, "[%s]", host);
    if (trouble->kind >= TROUBLE_BAD_CERTIFICATE)
        return arena_printf(arena, "%s:%u %s", host, trouble->port, trouble_words(trouble->kind));
    if (trouble->kind == PROXY_SILENT)
        return arena_printf(
            arena,
            "your proxy gave no answer for %s:%u; check HTTPS_PROXY, or add the host to NO_PROXY",
            host, trouble->port);
    const char *asked = "CONNECT";
    if (trouble->kind == PROXY_REFUSED_REQUEST)
        asked = "an HTTP request for";
    return arena_printf(arena, "your proxy answered %u to %s %s:%u; %s", trouble->status, asked,
                        host, trouble->port, advise_on_proxy(trouble));
}
