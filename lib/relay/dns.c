/* Reads DNS queries and writes their answers. */
#include "relay/dns.h"

/* Places in the header. */
enum { FLAGS = 2, QUESTION_COUNT = 4, ANSWER_COUNT = 6, HEADER_SIZE = 12 };
/* In the first byte of flags, and in the second. */
enum { IS_RESPONSE = 0x80, OPCODE = 0x78, IS_AUTHORITATIVE = 0x04, WANTS_RECURSION = 0x01 };
enum { HAS_RECURSION = 0x80, NO_SUCH_NAME = 3 };
/* After the labels come a zero byte, the type and the class. */
enum { LABEL_MAX = 63, QUESTION_TAIL = 5 };

static uint16_t number_at(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

static bool is_query_with_one_question(const uint8_t *packet, size_t size)
{
    if (size < HEADER_SIZE)
        return false;
    if (packet[FLAGS] & (IS_RESPONSE | OPCODE))
        return false;
    return number_at(packet + QUESTION_COUNT) == 1;
}

/* Returns false if the name would become too long. */
static bool add_label(struct dns_question *question, const uint8_t *label, size_t length)
{
    size_t used = strlen(question->name);
    if (used > 0) {
        question->name[used] = '.';
        used++;
    }
    if (used + length >= HOST_NAME_SIZE)
        return false;
    for (size_t i = 0; i < length; i++) {
        char letter = name_letter(label[i]);
        if (!letter) {
            letter = '?';
            question->plain = false;
        }
        question->name[used + i] = letter;
    }
    question->name[used + length] = '\0';
    return true;
}

bool dns_parse(const uint8_t *packet, size_t size, struct dns_question *question)
{
    if (!is_query_with_one_question(packet, size))
        return false;
    question->name[0] = '\0';
    question->plain = true;
    size_t at = HEADER_SIZE;
    while (at < size && packet[at] != 0) {
        size_t length = packet[at];
        at++;
        if (length > LABEL_MAX || length > size - at)
            return false;
        if (!add_label(question, packet + at, length))
            return false;
        at += length;
    }
    if (size - at < QUESTION_TAIL)
        return false;
    question->type = number_at(packet + at + 1);
    question->length = at + QUESTION_TAIL;
    return true;
}

size_t dns_answer(uint8_t packet[DNS_PACKET_MAX], const struct dns_question *question,
                  const struct address *address)
{
    /* A pointer to the question's name, type A, class IN, 30 seconds, four bytes. */
    static const uint8_t record[] = {0xc0, HEADER_SIZE, 0, DNS_TYPE_A, 0, 1, 0, 0, 0, 30, 0, 4};
    packet[FLAGS] = (uint8_t)(IS_RESPONSE | IS_AUTHORITATIVE | (packet[FLAGS] & WANTS_RECURSION));
    packet[FLAGS + 1] = HAS_RECURSION;
    memset(packet + ANSWER_COUNT, 0, HEADER_SIZE - ANSWER_COUNT);
    if (!address) {
        packet[FLAGS + 1] |= NO_SUCH_NAME;
        return question->length;
    }
    if (question->type != DNS_TYPE_A)
        return question->length;
    uint8_t *answer = packet + question->length;
    packet[ANSWER_COUNT + 1] = 1;
    memcpy(answer, record, sizeof record);
    memcpy(answer + sizeof record, address->bytes + IPV4_OFFSET, sizeof(struct in_addr));
    return question->length + sizeof record + sizeof(struct in_addr);
}
