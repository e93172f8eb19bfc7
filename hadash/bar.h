/* A progress bar on stderr, if that is a terminal. */
#pragma once

#include "hadafs/staging.h"

/* It starts zeroed. */
struct bar {
	bool is_shown;
	uint64_t first_time, last_time;
	uint64_t last_copied;
	double first_share, rate;
};

/* From 0 to 1. */
double tally_share(const struct tally *tally);

void bar_draw(struct bar *bar, const struct tally *tally);
void bar_clear(struct bar *bar);
