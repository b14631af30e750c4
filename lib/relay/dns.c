/* Reads DNS queries and writes their answers. */
#include "relay/dns.h"

/* Places in the header. */
enum { FLAGS = 2, QUESTION_COUNT = 4, ANSWER_COUNT = 6, HEADER_SIZE = 12 };
/* In the first byte of flags, and in the second. */
enum { IS_RESPONSE = 0x80, OPCODE = 0x78, IS_AUTHORITATIVE = 0x04, WANTS_RECURSION = 0x01 };
enum { HAS_RECURSION = 0x80 };
/* After the labels come a zero byte, the type and the class. */
enum { LABEL_MAX = 63, QUESTION_TAIL = 5 };
/* A name may end in a pointer of two bytes. A record goes on with its type, class, life and size.
 */
enum { IS_POINTER = 0xc0, RECORD_SIZE_AT = 8, RECORD_FIELDS = 10 };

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

size_t dns_empty_answer(uint8_t *packet, const struct dns_question *question,
                        enum dns_status status)
{
    packet[FLAGS] = (uint8_t)(IS_RESPONSE | IS_AUTHORITATIVE | (packet[FLAGS] & WANTS_RECURSION));
    packet[FLAGS + 1] = (uint8_t)(HAS_RECURSION | status);
    memset(packet + ANSWER_COUNT, 0, HEADER_SIZE - ANSWER_COUNT);
    return question->length;
}

size_t dns_answer(uint8_t packet[DNS_PACKET_MAX], const struct dns_question *question,
                  const struct address *address)
{
    /* A pointer to the question's name, type A, class IN, 30 seconds, four bytes. */
    static const uint8_t record[] = {0xc0, HEADER_SIZE, 0, DNS_TYPE_A, 0, 1, 0, 0, 0, 30, 0, 4};
    if (!address)
        return dns_empty_answer(packet, question, DNS_NO_SUCH_NAME);
    dns_empty_answer(packet, question, DNS_NO_ERROR);
    if (question->type != DNS_TYPE_A)
        return question->length;
    uint8_t *answer = packet + question->length;
    packet[ANSWER_COUNT + 1] = 1;
    memcpy(answer, record, sizeof record);
    memcpy(answer + sizeof record, address->bytes + IPV4_OFFSET, sizeof(struct in_addr));
    return question->length + sizeof record + sizeof(struct in_addr);
}

/* The place after the name at `at`. It lies beyond the reply if the name is cut short. */
static size_t skip_name(const struct dns_reply *reply, size_t at)
{
    while (at < reply->size && reply->bytes[at] != 0) {
        if (reply->bytes[at] >= IS_POINTER)
            return at + 2;
        at += 1 + (size_t)reply->bytes[at];
    }
    return at + 1;
}

/* The place after the answer section, or 0 if the reply is damaged. */
static size_t end_of_answers(const struct dns_reply *reply, const struct dns_question *question)
{
    if (reply->size < question->length || number_at(reply->bytes + QUESTION_COUNT) != 1)
        return 0;
    size_t at = skip_name(reply, HEADER_SIZE) - 1 + QUESTION_TAIL;
    if (at != question->length)
        return 0;
    for (unsigned left = number_at(reply->bytes + ANSWER_COUNT); left > 0; left--) {
        at = skip_name(reply, at);
        if (at + RECORD_FIELDS > reply->size)
            return 0;
        at += RECORD_FIELDS + (size_t)number_at(reply->bytes + at + RECORD_SIZE_AT);
    }
    if (at > reply->size)
        return 0;
    return at;
}

/*
 * The records keep their places, so their pointers hold. The later sections are left out: they give
 * the real addresses of servers, and a command can reach only the made-up ones.
 */
size_t dns_answer_from(uint8_t packet[DNS_REPLY_MAX], const struct dns_question *question,
                       const struct dns_reply *reply)
{
    if (reply->size == 0)
        return dns_empty_answer(packet, question, reply->status);
    size_t end = end_of_answers(reply, question);
    if (end == 0)
        return dns_empty_answer(packet, question, DNS_SERVER_FAILURE);
    size_t start = dns_empty_answer(packet, question, DNS_NO_ERROR);
    memcpy(packet + ANSWER_COUNT, reply->bytes + ANSWER_COUNT, sizeof(uint16_t));
    memcpy(packet + start, reply->bytes + start, end - start);
    return end;
}
