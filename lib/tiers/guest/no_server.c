/* Stands in for the embedded guest server in a build without one. */
#include <stddef.h>

const char data_guest[] = "";
const size_t data_guest_size = 0;
