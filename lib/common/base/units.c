/* Parses and prints numbers without the locale, which belongs to the caller. */
#include "common/base/units.h"

#include "common/base/clock.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#define DIGITS "0123456789"
#define LARGEST (UINT64_C(1) << 62)

bool parse_count(const char *text, uint64_t max, uint64_t *out)
{
    if (!*text || text[strspn(text, DIGITS)])
        return false;
    errno = 0;
    *out = strtoull(text, NULL, 10);
    return errno == 0 && *out <= max;
}

/* Reads digits with at most one point, as `*digits / *divisor`. */
static bool read_decimal(const char *text, size_t length, long double *digits, long double *divisor)
{
    enum { DIGITS_END = 40 };
    const char *point = memchr(text, '.', length);
    bool has_digit = false;
    *digits = 0;
    *divisor = 1;
    for (size_t i = 0; i < length; i++) {
        if (text + i == point)
            continue;
        if (!isdigit((unsigned char)text[i]) || i >= DIGITS_END)
            return false;
        *digits = *digits * 10 + (text[i] - '0');
        if (point && text + i > point)
            *divisor *= 10;
        has_digit = true;
    }
    return has_digit;
}

static bool scale_decimal(const char *text, size_t length, uint64_t scale, uint64_t *out)
{
    long double digits;
    long double divisor;
    if (!read_decimal(text, length, &digits, &divisor))
        return false;
    long double value = digits * (long double)scale / divisor;
    if (value > (long double)LARGEST)
        return false;
    *out = (uint64_t)(value + 0.5L);
    /* Zero lifts a limit, so a tiny limit must not be rounded to zero. */
    if (*out == 0 && value > 0)
        *out = 1;
    return true;
}

bool parse_scaled(const char *text, uint64_t scale, uint64_t *out)
{
    return scale_decimal(text, strlen(text), scale, out);
}

/* The bytes in a unit such as "", "b", "k", "MB" or "GiB", or 0 for any other text. */
static uint64_t size_of_unit(const char *unit)
{
    static const char prefixes[] = "kmgtp";
    if (!*unit || strcasecmp(unit, "b") == 0)
        return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    if (!prefix)
        return 0;
    uint64_t size = KIB << (10 * (prefix - prefixes));
    const char *ending = unit + 1;
    if (!*ending)
        return size;
    if (strcasecmp(ending, "b") == 0 || strcasecmp(ending, "ib") == 0)
        return size;
    return 0;
}

bool parse_size(const char *text, uint64_t *bytes)
{
    size_t length = strspn(text, DIGITS ".");
    const char *unit = text + length;
    if (*unit == ' ')
        unit++;
    uint64_t scale = size_of_unit(unit);
    if (scale == 0)
        return false;
    return scale_decimal(text, length, scale, bytes);
}

bool parse_duration(const char *text, uint64_t *microseconds)
{
    static const uint64_t scales[] = {SECOND, MILLISECOND, SECOND, 60 * SECOND, 3600 * SECOND};
    size_t length = strspn(text, DIGITS ".");
    int unit = index_of(WORDS("", "ms", "s", "m", "h"), text + length);
    if (unit < 0)
        return false;
    return scale_decimal(text, length, scales[unit], microseconds);
}

const char *format_size(struct arena *arena, uint64_t bytes)
{
    static const char *const units[] = {"", "k", "m", "g", "t"};
    size_t unit = 0;
    if (bytes == 0)
        return arena_copy(arena, "0");
    while (bytes % KIB == 0 && unit + 1 < COUNT(units)) {
        bytes /= KIB;
        unit++;
    }
    return arena_printf(arena, "%" PRIu64 "%s", bytes, units[unit]);
}

const char *format_scaled(struct arena *arena, uint64_t value, uint64_t scale)
{
    char text[48];
    uint64_t fraction = value % scale;
    if (fraction == 0)
        return arena_printf(arena, "%" PRIu64, value / scale);
    int length = snprintf(text, sizeof text, "%" PRIu64 ".", value / scale);
    while (fraction > 0) {
        scale /= 10;
        text[length] = (char)('0' + fraction / scale);
        length++;
        fraction %= scale;
    }
    return arena_slice(arena, text, (size_t)length);
}
