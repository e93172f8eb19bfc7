#pragma once

/* Sends stdio's reads and writes through LIBIO, if this glibc is built as expected. */
void stdio_take_over(void);
