/* Writes the relay's reports. */
#include "relay/tell_keeper.h"

#include "common/base/file.h"

void tell_keeper(const struct relay_report *report)
{
    if (fd_write_all(RELAY_REPORTS_FD, report, sizeof *report) < 0)
        _exit(EXIT_FAILURE);
}

/* A command that saw a refusal first could take another step before it is stopped. */
void tell_and_wait(const struct relay_report *report)
{
    char receipt;
    tell_keeper(report);
    if (TEMP_FAILURE_RETRY(read(RELAY_RECEIPTS_FD, &receipt, 1)) != 1)
        _exit(EXIT_FAILURE);
}

void tell_question(uint64_t id, const struct target *target)
{
    struct relay_report report = {.type = REPORT_QUESTION, .question.id = id};
    snprintf(report.question.host, HOST_NAME_SIZE, "%s", target->host);
    tell_keeper(&report);
}

void tell_answer(uint64_t id, int code)
{
    tell_keeper(&(struct relay_report){.type = REPORT_ANSWER, .answer = {id, code}});
}

void tell_refusal(enum refusal_kind kind, const struct target *target, const char *other,
                  const struct address *address)
{
    struct relay_report report = {
        .type = REPORT_REFUSAL,
        .refusal = {.kind = kind, .run = target->run, .port = target->endpoint.port}};
    snprintf(report.refusal.host, HOST_NAME_SIZE, "%s", target->host);
    snprintf(report.refusal.other, HOST_NAME_SIZE, "%s", text_or(other, ""));
    if (address)
        report.refusal.address = *address;
    tell_and_wait(&report);
}

void tell_proxy_trouble(enum proxy_trouble kind, const struct target *target, unsigned status)
{
    struct relay_report report = {
        .type = REPORT_PROXY,
        .proxy = {.kind = kind, .status = status, .port = target->endpoint.port}};
    snprintf(report.proxy.host, HOST_NAME_SIZE, "%s", target->host);
    tell_keeper(&report);
}

void tell_traffic(const struct traffic *traffic)
{
    struct relay_report report = {.type = REPORT_TRAFFIC,
                                  .traffic = {.connections = traffic->connections,
                                              .sent = traffic->sent,
                                              .received = traffic->received,
                                              .port = traffic->port}};
    snprintf(report.traffic.host, HOST_NAME_SIZE, "%s", traffic->host);
    tell_keeper(&report);
}

void tell_failure(enum relay_step step)
{
    tell_keeper(&(struct relay_report){.type = REPORT_FAILURE, .failure = {step, errno}});
    _exit(EXIT_FAILURE);
}
