/*
 * Fair shares. A server can't see what is saturated: its cores, its network, or a disk far behind
 * it. So it experiments. The *level* is a ceiling on each job's rate of work for each unit of its
 * weight. For one period the level is tried a step lower or higher, and the step stands only if the
 * jobs behind gained enough for what those ahead lost. Where nobody gains, nobody is held back.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A job that is at work. Rates are of work a second. */
struct contender {
	double weight;
	double rate;	 /* in the period that has just ended */
	double before;	 /* in the one before, or 0 */
	bool was_held;	 /* by the level */
	bool is_limited; /* by a limit, so it would not gain */
};

/* Starts zeroed. */
struct level {
	double height; /* 0: there is none */
	bool is_on_trial;
	bool tries_higher;
	double former;	   /* the height before the trial */
	double free_total; /* the rate of all jobs, when there was last no level */
	unsigned failures; /* trials in a row */
	unsigned rest;	   /* periods until the next trial */
};

/* Follows each period, and sets the height for the next. */
void level_review(struct level *level, const struct contender *jobs, size_t count);
