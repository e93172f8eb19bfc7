/*
 * One line per event. Control characters and invalid UTF-8 in the formatted text are escaped, so
 * that a file or job name can neither forge a line nor drive a terminal. Safe from any thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "core/problem.h"

enum log_level {
	LOG_LEVEL_ERROR,
	LOG_LEVEL_WARNING,
	LOG_LEVEL_INFO,
	LOG_LEVEL_DEBUG,
};

/* Lines go to stderr as "program: text" until one of the two calls below says otherwise. */
void log_start(const char *program);

/* Appends to `path`, with the time on each line. Calling it again reopens the file. */
int log_to_file(const char *path, struct problem *problem);
void log_to_syslog(void);

void log_set_level(enum log_level level);
void log_write(enum log_level level, const char *format, ...) PRINTF_LIKE(2, 3);

#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__)
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__)

/* A warning that clients can provoke at will. Each use writes at most so many lines a minute. */
#define LOG_RATION 60
#define log_complaint(...)                                                                         \
	do {                                                                                       \
		static struct log_ration ration;                                                   \
		if (log_ration_take(&ration))                                                      \
			log_warning(__VA_ARGS__);                                                  \
	} while (0)

struct log_ration {
	uint64_t ends_at;
	unsigned lines;
};

bool log_ration_take(struct log_ration *ration);
