#include "rofs/server/metrics.h"

#include "rofs/server/server.h"

void rofs_write_metrics(struct page *page, UNUSED const struct viewer *viewer, void *context)
{
	struct server *server = context;
	uint64_t whole = 0, missing = 0;
	size_t count;
	AUTO_FREE struct copy *copies = store_list(server->store, &count);

	for (size_t i = 0; copies && i < count; i++)
		if (copies[i].image.state != IMAGE_REMOVED)
			++*(copies[i].is_whole ? &whole : &missing);
	page_family(page, "spillway_requests_total", "counter", "Requests that were run.");
	page_count(page, "", LABELS("kind", "scsi"),
		   counter_total(&server->counters, COUNT_REQUESTS));
	page_single(page, "spillway_read_bytes_total", "counter", "Bytes read for clients.",
		    counter_total(&server->counters, COUNT_READ_BYTES));
	page_single(page, "spillway_sessions", "gauge", "Sessions of clients.", server->sessions);
	page_single(page, "spillway_images", "gauge", "Versions of images that are whole here.",
		    whole);
	page_single(page, "spillway_missing_images", "gauge",
		    "Versions of images that have yet to be copied here.", missing);

	LOCKED(&server->lock);
	page_single(page, "spillway_connections", "gauge", "Connections of clients.",
		    server->connection_count);
}
