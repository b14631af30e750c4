/* Finds the word that a misspelled one was probably meant to be. */
#include "common/base/text.h"

#include <ctype.h>

enum { COMPARED_MAX = 64 };

/* The Levenshtein distance, whatever the case, computed one row of its table at a time. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[COMPARED_MAX + 1];
    size_t height = strnlen(a, COMPARED_MAX);
    size_t width = strnlen(b, COMPARED_MAX);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; i < height; i++) {
        size_t diagonal = row[0];
        row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t by_replacing = diagonal;
            if (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]))
                by_replacing++;
            size_t by_adding_or_removing = smaller(row[j], row[j - 1]) + 1;
            diagonal = row[j];
            row[j] = smaller(by_replacing, by_adding_or_removing);
        }
    }
    return row[width];
}

/* If one word is the start of the other, they count as at most two typos apart. */
static size_t word_distance(const char *word, const char *candidate)
{
    size_t distance = edit_distance(word, candidate);
    if (after(word, candidate) || after(candidate, word))
        return smaller(distance, 2);
    return distance;
}

void text_nearest(const char *word, const char *candidate, const char **best)
{
    if (!*best || word_distance(word, candidate) < word_distance(word, *best))
        *best = candidate;
}
