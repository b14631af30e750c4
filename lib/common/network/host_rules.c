/* Parses and matches --allow-host rules. */
#include "common/network/host_rules.h"

#include "common/base/text.h"
#include "common/base/units.h"
#include "common/data/data.h"

void host_rule_codec(struct codec *codec, void *structure)
{
    struct host_rule *rule = structure;
    codec_value(codec, rule->kind);
    codec_text(codec, &rule->name);
    codec_value(codec, rule->address);
    codec_value(codec, rule->prefix);
    codec_value(codec, rule->port);
}

void host_rules_codec(struct codec *codec, void *structure)
{
    host_rules *rules = structure;
    codec_vec(codec, *rules, host_rule_codec);
}

/* The bracket that closes "[IPV6]", or NULL. */
static const char *closing_bracket(const char *text)
{
    if (*text != '[')
        return NULL;
    return strchr(text, ']');
}

/* The colon in "HOST:PORT", "[IPV6]:PORT" or "IPV6/BITS:PORT". A bare IPv6 address has none. */
static const char *colon_before_port(const char *text)
{
    const char *end_of_address = closing_bracket(text);
    if (!end_of_address)
        end_of_address = strchr(text, '/');
    if (end_of_address)
        return strchr(end_of_address, ':');
    const char *colon = strchr(text, ':');
    if (colon != strrchr(text, ':'))
        return NULL;
    return colon;
}

/* The text up to `end`, with the brackets of "[IPV6]" or "[IPV6]/BITS" left out. */
static const char *host_part(struct arena *arena, const char *text, const char *end)
{
    const char *bracket = closing_bracket(text);
    if (!bracket)
        return arena_slice(arena, text, (size_t)(end - text));
    return arena_printf(arena, "%.*s%.*s", (int)(bracket - text - 1), text + 1,
                        (int)(end - bracket - 1), bracket + 1);
}

/* Resolvers read 127.1 and 0x7f000001 as addresses. */
static bool ends_in_number(const char *name)
{
    const char *label = name;
    const char *dot = strrchr(name, '.');
    if (dot)
        label = dot + 1;
    if (after(label, "0x"))
        return true;
    return label[strspn(label, "0123456789")] == '\0';
}

static int parse_name(struct arena *arena, const char *host, struct host_rule *rule,
                      sbx_error **err)
{
    char name[HOST_NAME_SIZE];
    const char *suffix = after(host, "*.");
    host = text_or(suffix, host);
    if (!name_normalize(host, strlen(host), name))
        return fail(err, EINVAL,
                    "expected a name, *.suffix, address or range, with an optional "
                    ":PORT (write an international name in its xn-- form)");
    if (ends_in_number(name))
        return fail(err, EINVAL, "write an IPv4 address as four decimal numbers");
    if (suffix) {
        rule->kind = RULE_SUFFIX;
        rule->name = arena_printf(arena, ".%s", name);
        return 0;
    }
    rule->kind = RULE_NAME;
    if (equal(name, "localhost"))
        rule->kind = RULE_LOCALHOST;
    rule->name = arena_copy(arena, name);
    return 0;
}

static int parse_host(struct arena *arena, const char *host, struct host_rule *rule,
                      sbx_error **err)
{
    if (!range_parse(host, &rule->address, &rule->prefix))
        return parse_name(arena, host, rule, err);
    rule->kind = RULE_RANGE;
    if (rule->prefix == ADDRESS_BITS && address_is_local(&rule->address))
        rule->kind = RULE_LOCALHOST;
    return 0;
}

static int parse_port(const char *text, uint16_t *port, sbx_error **err)
{
    uint64_t number;
    if (!parse_count(text, UINT16_MAX, &number) || number == 0)
        return fail(err, EINVAL, "the port must be a number from 1 to 65535");
    *port = (uint16_t)number;
    return 0;
}

static int add_rule(struct arena *arena, host_rules *rules, const char *text, sbx_error **err)
{
    struct host_rule rule = {0};
    if (strstr(text, "://"))
        return fail(err, EINVAL, "give the host alone, not a URL");
    const char *colon = colon_before_port(text);
    if (colon && parse_port(colon + 1, &rule.port, err) < 0)
        return -1;
    const char *host = host_part(arena, text, text_or(colon, text + strlen(text)));
    if (parse_host(arena, host, &rule, err) < 0)
        return -1;
    if (rule.kind == RULE_LOCALHOST && !colon)
        return fail(err, EINVAL, "name the service's port, as in localhost:5432");
    *vec_push(arena, rules) = rule;
    return 0;
}

static int add_set(struct arena *arena, host_rules *rules, const char *name, sbx_error **err)
{
    const char *nearest = NULL;
    each_line (line, arena, data_host_sets) {
        strings words = strings_split(arena, line, ' ');
        if (!words.count)
            return fail_memory(err);
        if (ends_with(words.items[0], ":ro"))
            continue;
        text_nearest(name, words.items[0], &nearest);
        if (!equal(words.items[0], name))
            continue;
        for (size_t i = 1; i < words.count; i++)
            if (add_rule(arena, rules, words.items[i], err) < 0)
                return -1;
        return 0;
    }
    return fail(err, EINVAL, "there is no such set (did you mean %s?)", nearest);
}

const char *url_host(struct arena *arena, const char *url)
{
    const char *secure = after(url, "https://");
    const char *start = text_or(secure, after(url, "http://"));
    if (!start)
        return NULL;
    const char *host = arena_slice(arena, start, strcspn(start, "/?#"));
    if (strpbrk(host, "@,*"))
        return NULL;
    if (!colon_before_port(host))
        host = arena_printf(arena, "%s:%d", host, secure ? 443 : 80);
    if (add_rule(arena, &(host_rules){0}, host, NULL) < 0)
        return NULL;
    return host;
}

int rules_add(struct arena *arena, host_rules *rules, const char *text, sbx_error **err)
{
    if (*text == '@')
        return add_set(arena, rules, text, err);
    return add_rule(arena, rules, text, err);
}

static bool port_matches(const struct host_rule *rule, uint16_t port)
{
    if (port == 0)
        return true;
    if (rule->port != 0)
        return port == rule->port;
    return port == HTTP_PORT || port == HTTPS_PORT;
}

static bool name_matches(const struct host_rule *rule, const char *name)
{
    if (rule->kind == RULE_NAME)
        return equal(name, rule->name);
    if (rule->kind == RULE_SUFFIX)
        return ends_with(name, rule->name);
    return false;
}

static bool address_matches(const struct host_rule *rule, const struct address *address)
{
    return rule->kind == RULE_RANGE && range_contains(&rule->address, rule->prefix, address);
}

bool rule_matches(const struct host_rule *rule, const struct far_end *far)
{
    if (!port_matches(rule, far->endpoint.port))
        return false;
    if (far->name)
        return name_matches(rule, far->name);
    if (address_is_local(&far->endpoint.address))
        return rule->kind == RULE_LOCALHOST;
    return address_matches(rule, &far->endpoint.address);
}

bool rule_names_host(const struct host_rule *rule, const struct far_end *far)
{
    struct far_end on_any_port = *far;
    if (rule->kind != RULE_LOCALHOST)
        on_any_port.endpoint.port = 0;
    return rule_matches(rule, &on_any_port);
}

static bool takes_in(const struct host_rule *wide, const struct host_rule *narrow)
{
    if (narrow->kind == RULE_LOCALHOST)
        return wide->kind == RULE_LOCALHOST && wide->port == narrow->port;
    if (narrow->kind == RULE_RANGE)
        return address_matches(wide, &narrow->address);
    return name_matches(wide, narrow->name);
}

bool rules_overlap(const struct host_rule *a, const struct host_rule *b)
{
    return takes_in(a, b) || takes_in(b, a);
}

bool rules_allow_name(const host_rules *rules, const char *name, uint16_t port)
{
    each (rule, *rules)
        if (port_matches(rule, port) && name_matches(rule, name))
            return true;
    return false;
}

bool rules_list_name(const host_rules *rules, const char *name)
{
    each (rule, *rules)
        if (rule->kind == RULE_NAME && name_matches(rule, name))
            return true;
    return false;
}

static bool has_a_public_end(const struct host_rule *rule)
{
    struct address first = rule->address;
    struct address last = rule->address;
    for (unsigned bit = rule->prefix; bit < ADDRESS_BITS; bit++) {
        uint8_t mask = (uint8_t)(0x80U >> bit % CHAR_BIT);
        first.bytes[bit / CHAR_BIT] &= (uint8_t)~mask;
        last.bytes[bit / CHAR_BIT] |= mask;
    }
    return address_is_public(&first) || address_is_public(&last);
}

/* A range that is mostly public, such as 0.0.0.0/0, does not list the private addresses in it. */
static bool rule_lists(const struct host_rule *rule, const struct address *address)
{
    /* fc00::/7 is the widest private range. */
    enum { WIDEST_PRIVATE_PREFIX = 7 };
    if (!address_matches(rule, address))
        return false;
    unsigned prefix = rule->prefix;
    if (address_is_ipv4(address))
        prefix -= ADDRESS_BITS - IPV4_BITS;
    if (prefix < WIDEST_PRIVATE_PREFIX)
        return false;
    return address_is_public(address) || !has_a_public_end(rule);
}

bool rules_allow_address(const host_rules *rules, const struct endpoint *endpoint)
{
    const struct address *address = &endpoint->address;
    if (endpoint->port == 0)
        return false;
    each (rule, *rules) {
        if (!port_matches(rule, endpoint->port) || !address_matches(rule, address))
            continue;
        if (address_is_public(address) || rule_lists(rule, address))
            return true;
    }
    return false;
}

bool rules_list_address(const host_rules *rules, const struct address *address)
{
    each (rule, *rules)
        if (rule_lists(rule, address))
            return true;
    return false;
}

bool rules_allow_localhost(const host_rules *rules, uint16_t port)
{
    each (rule, *rules)
        if (rule->kind == RULE_LOCALHOST && rule->port == port)
            return true;
    return false;
}
