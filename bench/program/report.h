/* What a run prints: a line for each phase as it ends, or one JSON object at the end. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "bench/program/team.h"

/* Every rank may call; only the leader prints. */
struct report {
	bool silent;
	bool as_json;
	json_t *document;
};

/* The work of all ranks together. */
struct measurement {
	const char *phase;
	uint64_t operations;
	uint64_t bytes; /* 0 for a phase that moves none */
	double seconds;
};

/* Takes over `settings`, a flat object that describes the run. */
void report_begin(struct report *report, const struct team *team, bool as_json, json_t *settings);
void report_add(struct report *report, const struct measurement *measurement);

/* A run that failed prints no JSON, so that no script takes its figures for good ones. */
void report_end(struct report *report, bool succeeded);
