/* The descriptor that HADAFS lends for a shadow's file; see lwfs/client/loan.h. */
#pragma once

#include "libio/unmounted/shadows.h"

/* Moves the bytes by a borrowed descriptor. Gives -EAGAIN if they must go to the server. */
ssize_t shadow_move_by_loan(struct shadow *shadow, void *bytes, size_t length, uint64_t offset,
			    bool writes);

/* Comes before an fsync. */
void shadow_report_loan(struct shadow *shadow);

void shadow_return_loan(struct shadow *shadow);
