/* Reads queries and writes answers. */
#include "relay/dns.h"

#include <ctype.h>

enum { HEADER_SIZE = 12, LABEL_MAX = 63, NO_SUCH_NAME = 3 };

bool dns_parse(const uint8_t *packet, size_t size, struct dns_question *question)
{
    /* Not a response, opcode 0, and one question. */
    if (size < HEADER_SIZE || (packet[2] & 0xf8) || packet[4] != 0 || packet[5] != 1)
        return false;
    size_t at = HEADER_SIZE, used = 0;
    question->plain = true;
    while (at < size && packet[at]) {
        size_t length = packet[at++];
        if (length > LABEL_MAX || length > size - at ||
            used + (used > 0) + length >= HOST_NAME_SIZE)
            return false;
        if (used)
            question->name[used++] = '.';
        for (; length; length--, at++) {
            bool plain = packet[at] < 0x80 &&
                         (isalnum(packet[at]) || packet[at] == '-' || packet[at] == '_');
            question->plain &= plain;
            question->name[used++] = (char)(plain ? tolower(packet[at]) : '?');
        }
    }
    if (size - at < 5)
        return false;
    question->name[used] = '\0';
    question->type = (uint16_t)(packet[at + 1] << 8 | packet[at + 2]);
    question->length = at + 5;
    return true;
}

size_t dns_answer(uint8_t packet[DNS_PACKET_MAX], const struct dns_question *question,
                  const struct address *address)
{
    /* A pointer to the question's name, type A, class IN, 30 seconds, four bytes. */
    static const uint8_t record[] = {0xc0, HEADER_SIZE, 0, DNS_TYPE_A, 0, 1, 0, 0, 0, 30, 0, 4};
    packet[2] = (uint8_t)(0x84 | (packet[2] & 1));
    packet[3] = (uint8_t)(0x80 | (address ? 0 : NO_SUCH_NAME));
    memset(packet + 6, 0, 6);
    if (!address || question->type != DNS_TYPE_A)
        return question->length;
    packet[7] = 1;
    memcpy(packet + question->length, record, sizeof record);
    memcpy(packet + question->length + sizeof record, address->bytes + 12, 4);
    return question->length + sizeof record + 4;
}
