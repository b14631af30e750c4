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

static bool scale_decimal(const char *text, size_t length, uint64_t scale, uint64_t *out)
{
    long double value = 0, divisor = 1;
    bool fraction = false, any = false;
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '.' && !fraction) {
            fraction = true;
        } else if (isdigit((unsigned char)text[i]) && i < 40) {
            value = value * 10 + (text[i] - '0');
            divisor *= fraction ? 10 : 1;
            any = true;
        } else {
            return false;
        }
    }
    value = value * (long double)scale / divisor;
    if (!any || value > (long double)LARGEST)
        return false;
    /* Zero lifts a limit, so a tiny limit must not become it. */
    *out = larger((uint64_t)(value + 0.5L), value > 0);
    return true;
}

bool parse_scaled(const char *text, uint64_t scale, uint64_t *out)
{
    return scale_decimal(text, strlen(text), scale, out);
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const char units[] = "kmgtp";
    size_t length = strspn(text, DIGITS ".");
    const char *rest = text + length + (text[length] == ' ');
    const char *unit = *rest ? strchr(units, tolower((unsigned char)*rest)) : NULL;
    rest += unit != NULL;
    if (*rest && strcasecmp(rest, "b") != 0 && !(unit && strcasecmp(rest, "ib") == 0))
        return false;
    return scale_decimal(text, length, unit ? KIB << (10 * (unit - units)) : 1, bytes);
}

bool parse_duration(const char *text, uint64_t *microseconds)
{
    static const uint64_t scales[] = {SECOND, MILLISECOND, SECOND, 60 * SECOND, 3600 * SECOND};
    size_t length = strspn(text, DIGITS ".");
    int unit = index_of(WORDS("", "ms", "s", "m", "h"), text + length);
    return unit >= 0 && scale_decimal(text, length, scales[unit], microseconds);
}

const char *format_size(struct arena *arena, uint64_t bytes)
{
    static const char *const units[] = {"", "k", "m", "g", "t"};
    size_t unit = 0;
    for (; bytes && bytes % KIB == 0 && unit + 1 < COUNT(units); unit++)
        bytes /= KIB;
    return arena_printf(arena, "%" PRIu64 "%s", bytes, units[unit]);
}

const char *format_scaled(struct arena *arena, uint64_t value, uint64_t scale)
{
    char text[48];
    int length = snprintf(text, sizeof text, "%" PRIu64 ".", value / scale);
    for (value %= scale; value; value %= scale) {
        scale /= 10;
        text[length++] = (char)('0' + value / scale);
    }
    return arena_slice(arena, text, (size_t)length - (text[length - 1] == '.'));
}
