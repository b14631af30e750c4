/*
 * Checks JSON and finds values in it, without building a tree.
 *
 * json-c parses every message that the server acts on. This scanner does only the two things that
 * json-c has no interface for:
 *
 * - It counts a message's values before they are built. json-c takes up to 770 bytes for a value
 *   and has no limit but depth, so 16 MiB of "{}," would take gigabytes and stall the loop.
 * - It says where a value lies in the text, so that a wrapped server's messages pass byte for byte.
 *   Parsing and printing would clamp large integers, respell strings and drop repeated keys.
 */
#include "json_span.h"

#include "common/base/base.h"

#include <ctype.h>

enum { NESTING_MAX = 4096 };

struct json_checker {
    const char *at, *end;
    size_t values;
    const char *problem;
};

static bool is_blank(char byte)
{
    switch (byte) {
    case ' ':
    case '\t':
    case '\r':
    case '\n':
        return true;
    default:
        return false;
    }
}

static const char *after_blanks(const char *at, const char *end)
{
    while (at < end && is_blank(*at))
        at++;
    return at;
}

static bool take(struct json_checker *checker, const char *word)
{
    size_t length = strlen(word);
    size_t left = (size_t)(checker->end - checker->at);
    if (left < length || memcmp(checker->at, word, length) != 0)
        return false;
    checker->at += length;
    return true;
}

static bool take_one_of(struct json_checker *checker, const char *set)
{
    if (checker->at == checker->end)
        return false;
    /* strchr would find the NUL that ends the set. */
    if (*checker->at == '\0' || !strchr(set, *checker->at))
        return false;
    checker->at++;
    return true;
}

/* Takes a bracket, a quote, a comma or a colon, and the blanks before it. */
static bool take_mark(struct json_checker *checker, char mark)
{
    checker->at = after_blanks(checker->at, checker->end);
    if (checker->at == checker->end || *checker->at != mark)
        return false;
    checker->at++;
    return true;
}

static bool take_digits(struct json_checker *checker)
{
    const char *start = checker->at;
    while (checker->at < checker->end && isdigit((unsigned char)*checker->at))
        checker->at++;
    return checker->at > start;
}

/* Python writes NaN and Infinity, and json-c reads them. */
static bool check_number(struct json_checker *checker)
{
    take(checker, "-");
    if (take(checker, "Infinity") || take(checker, "NaN"))
        return true;
    if (!take(checker, "0") && !take_digits(checker))
        return false;
    if (take(checker, ".") && !take_digits(checker))
        return false;
    if (!take_one_of(checker, "eE"))
        return true;
    take_one_of(checker, "+-");
    return take_digits(checker);
}

static bool check_escape(struct json_checker *checker)
{
    if (!take(checker, "u"))
        return take_one_of(checker, "\"\\/bfnrt");
    for (int i = 0; i < 4; i++)
        if (!take_one_of(checker, "0123456789abcdefABCDEF"))
            return false;
    return true;
}

/* The opening quote has been taken. */
static bool check_string(struct json_checker *checker)
{
    for (const char *at = checker->at; at < checker->end;) {
        char byte = *at++;
        if (byte != '"' && byte != '\\')
            continue;
        checker->at = at;
        if (byte == '"')
            return true;
        if (!check_escape(checker)) {
            checker->problem = "a string has a bad escape";
            return false;
        }
        at = checker->at;
    }
    checker->at = checker->end;
    return false;
}

static bool check_key(struct json_checker *checker)
{
    if (!take_mark(checker, '"'))
        return false;
    if (!check_string(checker))
        return false;
    return take_mark(checker, ':');
}

static bool take_literal(struct json_checker *checker)
{
    if (take(checker, "true"))
        return true;
    if (take(checker, "false"))
        return true;
    return take(checker, "null");
}

static bool check_value(struct json_checker *checker, unsigned depth);

static bool check_container(struct json_checker *checker, char closing, unsigned depth)
{
    if (depth > NESTING_MAX) {
        checker->problem = "nesting too deep";
        return false;
    }
    if (take_mark(checker, closing))
        return true;
    do {
        if (closing == '}' && !check_key(checker))
            return false;
        if (!check_value(checker, depth))
            return false;
    } while (take_mark(checker, ','));
    return take_mark(checker, closing);
}

static bool check_value(struct json_checker *checker, unsigned depth)
{
    checker->values++;
    if (take_mark(checker, '{'))
        return check_container(checker, '}', depth + 1);
    if (take_mark(checker, '['))
        return check_container(checker, ']', depth + 1);
    if (take_mark(checker, '"'))
        return check_string(checker);
    if (take_literal(checker))
        return true;
    return check_number(checker);
}

const char *span_check(const char *text, size_t length, struct json_span *whole, size_t *values)
{
    const char *start = after_blanks(text, text + length);
    struct json_checker checker = {.at = start, .end = text + length};
    *whole = (struct json_span){0};
    bool good = check_value(&checker, 0);
    *values = checker.values;
    if (checker.problem)
        return checker.problem;
    if (!good && checker.at == checker.end)
        return "unexpected end of data";
    if (!good)
        return "unexpected character";
    if (after_blanks(checker.at, checker.end) != checker.end)
        return "something follows the value";
    *whole = (struct json_span){start, checker.at};
    return NULL;
}

/* From here on the text is known to be sound, so each string and container has its end. */

static const char *after_string(const char *at)
{
    for (at++; *at != '"'; at++)
        if (*at == '\\')
            at++;
    return at + 1;
}

static bool ends_value(char byte)
{
    return is_blank(byte) || strchr(",]}", byte);
}

/* The value at `start`, which lies inside a container. */
static struct json_span value_at(const char *start)
{
    const char *at = start;
    size_t depth = 0;
    while (depth > 0 || !ends_value(*at)) {
        switch (*at) {
        case '"':
            at = after_string(at);
            continue;
        case '{':
        case '[':
            depth++;
            break;
        case '}':
        case ']':
            depth--;
            break;
        default:
            break;
        }
        at++;
    }
    return (struct json_span){start, at};
}

/* Where the entry after `previous` starts, or NULL. With an absent `previous`, the first entry. */
static const char *next_entry(struct json_span container, struct json_span previous)
{
    const char *at = container.start;
    if (previous.start)
        at = after_blanks(previous.end, container.end);
    at = after_blanks(at + 1, container.end);
    if (at >= container.end - 1)
        return NULL;
    return at;
}

bool span_next_item(struct json_span list, struct json_span *item)
{
    if (!span_is(list, '['))
        return false;
    const char *at = next_entry(list, *item);
    if (!at)
        return false;
    *item = value_at(at);
    return true;
}

bool span_is_empty(struct json_span container)
{
    return !next_entry(container, (struct json_span){0});
}

bool span_members(struct json_span object, const struct span_field *fields)
{
    bool repeated = false;
    for (const struct span_field *field = fields; field->key; field++)
        *field->value = (struct json_span){0};
    if (!span_is(object, '{'))
        return false;
    const char *at = next_entry(object, (struct json_span){0});
    while (at) {
        struct json_span key = {at, after_string(at)};
        const char *colon = after_blanks(key.end, object.end);
        struct json_span value = value_at(after_blanks(colon + 1, object.end));
        for (const struct span_field *field = fields; field->key; field++) {
            if (!span_equals(key, field->key))
                continue;
            if (field->value->start)
                repeated = true;
            *field->value = value;
        }
        at = next_entry(object, value);
    }
    return repeated;
}

struct json_span span_member(struct json_span object, const char *key)
{
    struct json_span value;
    span_members(object, (struct span_field[]){{key, &value}, {0}});
    return value;
}

bool span_next_string(struct json_span value, struct json_span *string)
{
    const char *from = text_or(string->end, value.start);
    const char *quote = memchr(from, '"', (size_t)(value.end - from));
    if (!quote)
        return false;
    *string = (struct json_span){quote, after_string(quote)};
    return true;
}

bool span_is_key(struct json_span value, struct json_span string)
{
    const char *next = after_blanks(string.end, value.end);
    return next < value.end && *next == ':';
}

enum { STRING_END = -1, NOT_ASCII = 0x80 };

static int simplify(long character)
{
    return character < NOT_ASCII ? (int)character : NOT_ASCII;
}

/* Takes one character of a string. Every character outside ASCII comes back as NOT_ASCII. */
static int take_character(const char **at)
{
    static const char escapes[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    const char *start = *at;
    if (*start == '"')
        return STRING_END;
    if (*start != '\\') {
        *at += 1;
        return simplify((unsigned char)*start);
    }
    if (start[1] != 'u') {
        *at += 2;
        return meanings[strchr(escapes, start[1]) - escapes];
    }
    *at += 6;
    char digits[] = {start[2], start[3], start[4], start[5], '\0'};
    return simplify(strtol(digits, NULL, 16));
}

bool span_equals(struct json_span string, const char *text)
{
    if (!span_is(string, '"'))
        return false;
    const char *at = string.start + 1;
    for (; *text; text++)
        if (take_character(&at) != *text)
            return false;
    return take_character(&at) <= 0;
}

static int take_letter_or_digit(const char **at)
{
    int character = take_character(at);
    while (character != STRING_END && !isalnum(character))
        character = take_character(at);
    return character;
}

static bool starts_with(const char *at, const char *text)
{
    for (; *text; text++)
        if (tolower(take_letter_or_digit(&at)) != *text)
            return false;
    return true;
}

bool span_contains(struct json_span string, const char *text)
{
    const char *at = string.start + 1;
    for (int first = take_character(&at); first != STRING_END; first = take_character(&at))
        if (tolower(first) == *text && starts_with(at, text + 1))
            return true;
    return false;
}
