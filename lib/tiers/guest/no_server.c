/* Stands in for the embedded agent in a build without one. */
#include <stddef.h>

const char data_agent[] = "";
const size_t data_agent_size = 0;
