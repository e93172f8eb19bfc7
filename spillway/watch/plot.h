/* The report's plots, as SVG within its page. The page's style sheet gives them their colours. */
#pragma once

#include <stdio.h>

#include "lwfs/record/timeline.h"
#include "spillway/watch/words.h"

#define PLOT_GROUPS_MAX 24

void plot_timeline(FILE *out, const struct timeline *timeline);

/* Two series of shares, side by side in each group. */
struct bars {
	const char *title;
	unsigned count;
	struct word labels[PLOT_GROUPS_MAX];
	const char *classes[2];
	const uint64_t *counts[2];
};

void plot_bars(FILE *out, const struct bars *bars);
