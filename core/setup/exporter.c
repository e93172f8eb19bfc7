#include "core/setup/exporter.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <microhttpd.h>
#include <sodium.h>
#include <string.h>

#include "core/neighbour.h"
#include "core/setup/resolve.h"

#define CONNECTIONS_MAX 64U
#define CONNECTIONS_PER_HOST 16U
#define IDLE_SECONDS 10U

#define TOKEN_MIN 16
#define TOKEN_MAX 256

struct exporter {
	struct MHD_Daemon *daemon;
	char server[48];
	const char *token_file;
	uid_t uid;
	time_t started;
	exporter_writer *write;
	void *context;
};

struct page {
	FILE *out;
	const char *server;
	const char *family;
};

void page_family(struct page *page, const char *name, const char *type, const char *help)
{
	page->family = name;
	fprintf(page->out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* Whether the text there reads as one of the escapes below. */
static bool mimics_escape(const char *at)
{
	static const char *const starts[] = {"\\x0", "\\x1", "\\x5c", "\\x7f", "\\xc2"};

	for (size_t i = 0; *at == '\\' && i < ARRAY_SIZE(starts); i++)
		if (strncmp(at, starts[i], strlen(starts[i])) == 0)
			return true;
	return false;
}

/* The format has no escape for other control characters, so their \xNN becomes part of the value.
 */
static void put_value(FILE *out, const char *value)
{
	for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
		if (*at == '\n')
			fputs("\\n", out);
		else if (*at < ' ' || *at == 0x7f || mimics_escape((const char *)at))
			fprintf(out, "\\\\x%02x", *at);
		else if (*at == '"' || *at == '\\')
			fprintf(out, "\\%c", *at);
		else if (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
			fprintf(out, "\\\\xc2\\\\x%02x", *++at);
		else
			fputc(*at, out);
	}
}

static void start_sample(struct page *page, const char *suffix, const char *const *labels)
{
	fprintf(page->out, "%s%s{server=\"%s\"", page->family, suffix, page->server);
	for (; labels && labels[0]; labels += 2) {
		fprintf(page->out, ",%s=\"", labels[0]);
		put_value(page->out, labels[1]);
		fputc('"', page->out);
	}
	fputs("} ", page->out);
}

void page_count(struct page *page, const char *suffix, const char *const *labels, uint64_t value)
{
	start_sample(page, suffix, labels);
	fprintf(page->out, "%" PRIu64 "\n", value);
}

void page_real(struct page *page, const char *suffix, const char *const *labels, double value)
{
	start_sample(page, suffix, labels);
	fprintf(page->out, "%.15g\n", value);
}

void page_single(struct page *page, const char *name, const char *type, const char *help,
		 uint64_t value)
{
	page_family(page, name, type, help);
	page_count(page, "", NULL, value);
}

void page_histogram(struct page *page, const char *label, const char *value, const double *limits,
		    const uint64_t *buckets, size_t count, double sum)
{
	uint64_t total = 0;

	for (size_t i = 0; i < count; i++) {
		char limit[32] = "+Inf";

		if (i + 1 < count)
			snprintf(limit, sizeof(limit), "%.15g", limits[i]);
		total += buckets[i];
		page_count(page, "_bucket", LABELS(label, value, "le", limit), total);
	}
	page_real(page, "_sum", LABELS(label, value), sum);
	page_count(page, "_count", LABELS(label, value), total);
}

/* Returns its length, without the blanks around it, or 0. It is read each time, so it may change.
 */
static size_t read_token(const char *path, char token[TOKEN_MAX + 1], struct problem *problem)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	ssize_t size = fd < 0 ? -1 : read(fd, token, TOKEN_MAX + 1);
	ssize_t start = 0, end = size;

	if (size < 0)
		return (size_t)problem_set(problem, 0, "can't read %s: %m", path);
	while (end > start && isspace((unsigned char)token[end - 1]))
		end--;
	while (start < end && isspace((unsigned char)token[start]))
		start++;
	if (end - start < TOKEN_MIN || size > TOKEN_MAX)
		return (size_t)problem_set(problem, 0, "%s must have %d to %d characters", path,
					   TOKEN_MIN, TOKEN_MAX);
	memmove(token, token + start, (size_t)(end - start));
	return (size_t)(end - start);
}

static bool has_token(const struct exporter *exporter, const char *authorization)
{
	static const char scheme[] = "Bearer ";
	char token[TOKEN_MAX + 1];
	size_t length = exporter->token_file ? read_token(exporter->token_file, token, NULL) : 0;

	return length && strlen(authorization) == strlen(scheme) + length &&
	       strncasecmp(authorization, scheme, strlen(scheme)) == 0 &&
	       sodium_memcmp(authorization + strlen(scheme), token, length) == 0;
}

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *text)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);

	if (!response)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE,
				"text/plain; version=0.0.4; charset=utf-8");
	if (status == MHD_HTTP_UNAUTHORIZED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result show(struct exporter *exporter, struct MHD_Connection *connection,
			    const struct viewer *viewer)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	struct page page = {.out = open_memstream(&text, &size), .server = exporter->server};

	if (!page.out)
		return MHD_NO;
	page_family(&page, "spillway_build_info", "gauge", "The version, as a label.");
	page_count(&page, "", LABELS("version", SPILLWAY_VERSION), 1);
	page_single(&page, "spillway_start_time_seconds", "gauge",
		    "When the server started, since the epoch.", (uint64_t)exporter->started);
	exporter->write(&page, viewer, exporter->context);
	return fclose(page.out) ? MHD_NO : respond(connection, MHD_HTTP_OK, text);
}

static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *url,
			      const char *method, UNUSED const char *version,
			      UNUSED const char *upload, UNUSED size_t *upload_size,
			      UNUSED void **state)
{
	struct exporter *exporter = context;
	const char *authorization = MHD_lookup_connection_value(connection, MHD_HEADER_KIND,
								MHD_HTTP_HEADER_AUTHORIZATION);
	int socket =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	struct viewer viewer = {.sees_all = authorization};

	if (strcmp(url, "/metrics") != 0)
		return respond(connection, MHD_HTTP_NOT_FOUND, "There is only /metrics.\n");
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return respond(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET.\n");
	if (authorization && !has_token(exporter, authorization))
		return respond(connection, MHD_HTTP_UNAUTHORIZED,
			       "That is not the token in this server's metrics_token file.\n");
	viewer.is_known = neighbour_uid(socket, &viewer.uid) == 0;
	viewer.sees_all |= viewer.is_known && (viewer.uid == 0 || viewer.uid == exporter->uid);
	return show(exporter, connection, &viewer);
}

static int start(struct exporter *exporter, const struct host *host, struct problem *problem)
{
	struct address address;
	struct listener listener;
	int error = host_resolve(host, &address, problem);

	if (error)
		return error;
	error = listener_open(&address, &listener);
	if (error)
		return problem_set(problem, error, "can't listen on %s: %s; set metrics_hosts",
				   host_label(host).text, strerror(-error));
	exporter->daemon = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, answer, exporter,
		MHD_OPTION_LISTEN_SOCKET, listener.fd, MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX,
		MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS_PER_HOST,
		MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
	return exporter->daemon ? 0 : problem_set(problem, -EIO, "libmicrohttpd does not start");
}

struct exporter *exporter_start(const struct server_role *role,
				const struct service_config *service, exporter_writer *write,
				void *context)
{
	size_t index = (size_t)role->index;
	struct problem problem = {"out of memory"};
	char token[TOKEN_MAX + 1];
	struct host host;

	if (!metrics_host(&role->config, service, index, &host)) {
		if (role->config.cluster.metrics)
			log_warning("no metrics: %s",
				    role->config.cluster.monitoring
					    ? "their port is a server's; set metrics_hosts"
					    : "monitoring is off; set monitoring = yes");
		return NULL;
	}
	if (!service->metrics_hosts.count)
		memcpy(host.name, service->server[index].listen.name, sizeof(host.name));

	struct exporter *exporter = malloc(sizeof(*exporter));

	if (exporter) {
		*exporter = (struct exporter){.token_file = role->config.cluster.metrics_token,
					      .uid = geteuid(),
					      .started = time(NULL),
					      .write = write,
					      .context = context};
		snprintf(exporter->server, sizeof(exporter->server), "%s-%zu", role->kind.name,
			 index);
	}
	if (!exporter || start(exporter, &host, &problem)) {
		log_warning("no metrics: %s", problem.text);
		free(exporter);
		return NULL;
	}
	if (exporter->token_file && !read_token(exporter->token_file, token, &problem))
		log_warning("%s; until then, no token is accepted for metrics", problem.text);
	return exporter;
}

void exporter_stop(struct exporter *exporter)
{
	if (exporter)
		MHD_stop_daemon(exporter->daemon);
	free(exporter);
}
