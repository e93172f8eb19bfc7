/* How a server is to be reached. A host and an address each carry one. */
#pragma once

enum transport {
	TRANSPORT_AUTO, /* a socket, until its server is known to offer verbs */
	TRANSPORT_TCP,
	TRANSPORT_VERBS,
};

static inline const char *transport_name(enum transport transport)
{
	return transport == TRANSPORT_AUTO ? "auto" : transport == TRANSPORT_TCP ? "tcp" : "verbs";
}

/* What a connection turned out to use. */
struct transport_report {
	const char *name;
	const char *why_not_verbs; /* NULL unless the server offers them in vain */
};
