/* Stands in for the embedded sbx-unpack in a build without libarchive's headers. */
#include <stddef.h>

const char data_unpack[] = "";
const size_t data_unpack_size = 0;
