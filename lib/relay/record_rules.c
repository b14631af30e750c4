/* Lets a question out only if its whole name stands in the allow-list and in the list below. */
#include "relay/record_rules.h"

/*
 * A label of the command's choice could carry data to the name server, so the services are fixed.
 *
 * HTTP's are left out on purpose. apt would follow the record to a server with another name, and
 * ask that for the mirror's name, which the relay refuses. With no record, it uses the mirror.
 */
static const char *const services[] = {
    "_etcd-client._tcp.", "_etcd-client-ssl._tcp.",
    "_imap._tcp.",        "_imaps._tcp.",
    "_kerberos._tcp.",    "_ldap._tcp.",
    "_ldaps._tcp.",       "_matrix-fed._tcp.",
    "_mongodb._tcp.",     "_mysql._tcp.",
    "_mysqlx._tcp.",      "_postgresql._tcp.",
    "_sip._tcp.",         "_sips._tcp.",
    "_submission._tcp.",  "_submissions._tcp.",
    "_xmpp-client._tcp.", "_xmpps-client._tcp.",
};

/* What follows a first label that starts with an underscore, or NULL. */
static const char *after_service_label(const char *name)
{
    const char *dot = strchr(name, '.');
    if (name[0] != '_' || !dot)
        return NULL;
    return dot + 1;
}

const char *question_host(const struct dns_question *question)
{
    if (question->type != DNS_TYPE_SRV)
        return question->name;
    const char *protocol = after_service_label(question->name);
    if (!protocol)
        return question->name;
    return text_or(after_service_label(protocol), question->name);
}

static bool names_known_service(const char *name)
{
    for (size_t i = 0; i < COUNT(services); i++)
        if (after(name, services[i]))
            return true;
    return false;
}

bool question_may_leave(const host_rules *rules, const struct dns_question *question)
{
    if (!question->plain || !rules_list_name(rules, question_host(question)))
        return false;
    if (question->type == DNS_TYPE_SRV)
        return names_known_service(question->name);
    return question->type == DNS_TYPE_TXT;
}
