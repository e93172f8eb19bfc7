/* A daemon's /metrics, in Prometheus's text format, on a thread of its own. */
#pragma once

#include "core/setup/role.h"

/* Who asks. Anyone who can reach the port may, so what concerns a user is not for all. */
struct viewer {
	bool sees_all; /* it has the token, or is the server's own user or root on this machine */
	bool is_known; /* it is on this machine, and the kernel names it */
	uid_t uid;
};

struct page;
struct exporter;

typedef void exporter_writer(struct page *page, const struct viewer *viewer, void *context);

/* NULL if the config asks for none. A daemon is of use without it, so a failure is only logged. */
struct exporter *exporter_start(const struct server_role *role,
				const struct service_config *service, exporter_writer *write,
				void *context);
void exporter_stop(struct exporter *exporter);

/* Names and values in turn. A name of NULL ends them. Values are any UTF-8. */
#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Starts a metric. Its samples follow, with `suffix` after its name. `labels` may be NULL. */
void page_family(struct page *page, const char *name, const char *type, const char *help);
void page_count(struct page *page, const char *suffix, const char *const *labels, uint64_t value);
void page_real(struct page *page, const char *suffix, const char *const *labels, double value);

/* A metric that has one sample. */
void page_single(struct page *page, const char *name, const char *type, const char *help,
		 uint64_t value);

/* The samples of one histogram. The last of its `count` buckets has no limit. */
void page_histogram(struct page *page, const char *label, const char *value, const double *limits,
		    const uint64_t *buckets, size_t count, double sum);
