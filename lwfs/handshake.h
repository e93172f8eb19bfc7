/*
 * How a connection starts. HELLO agrees on a version and brings a challenge. LOGIN answers it with
 * a ticket, and makes the connection one channel of a session. STATUS and TICKET need no login.
 */
#pragma once

#include "core/ticket.h"
#include "lwfs/protocol.h"

#define PROTOCOL_MAGIC 0x4c495053 /* "SPIL" */
#define PROTOCOL_VERSION 1

#define SESSION_CHANNELS_MAX 512
#define JOB_NAME_SIZE 128

/* The server listens for verbs too, at the same address and port. */
#define FEATURE_VERBS 1

/* Both sides send one. The magic and the version lead in every version. */
struct hello {
	uint32_t version;
	uint64_t features; /* unknown ones are ignored */
	uint8_t boot_id[16];
	uint8_t challenge[CHALLENGE_SIZE];
};

void hello_put(struct wire *wire, const struct hello *hello);

/* Gives -EPROTO if this is no HELLO, and -EPROTONOSUPPORT, with `version` set, for another's. */
int hello_get(const struct frame *frame, struct hello *hello);

struct session_id {
	uint8_t bytes[16];
};

/* On the wire the client's proof follows, and covers all of this. */
struct login {
	struct session_id session; /* chosen by the client */
	uint8_t nonce[16];	   /* makes the server's proof, which covers it, a fresh one */
	const char *job;
	const char *export;
	const void *claim;
	uint32_t claim_size;
	uint32_t channel;
};

void login_put(struct wire *wire, const struct login *login);
int login_get(struct wire *wire, struct login *login);

struct server_status {
	uint64_t requests;
	uint64_t read_bytes;
	uint64_t write_bytes;
	uint64_t connections;
	uint64_t sessions;
	uint64_t open_files;
	uint64_t delayed;		   /* requests that the throttle has held back */
	uint64_t ailments;		   /* see health.h */
	struct transport_report transport; /* not on the wire: how the asker came */
};

void status_put(struct wire *wire, const struct server_status *status);

/* Ignores fields that a later version adds at the end. */
int status_get(struct wire *wire, struct server_status *status);
