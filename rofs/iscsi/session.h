/* One initiator's session, as the login and the commands share it. */
#pragma once

#include "rofs/iscsi/target.h"

#define PORTAL_GROUP 1

struct session {
	struct portal *portal;
	struct visitor visitor;
	struct terms terms;
	struct unit unit;
	bool is_open; /* it has a unit */

	uint32_t stat_sn;
	uint32_t exp_cmd_sn;

	struct keys asked;   /* text that is still arriving */
	struct keys answers; /* text that is still to be sent... */
	size_t answered;     /* ...from here on */

	uint32_t warmed_sn; /* the disk has been told of reads up to this command */
	struct pdu_stream stream;
};

/* Fills in the window of commands; with `is_status`, also the next status number. */
void session_number(struct session *session, struct pdu *response, bool is_status);

/* Sends a response that counts as a status. */
int session_respond(struct session *session, struct pdu *response);

/* Gives `response` the next part of the answers. Returns whether more remains. */
bool session_take_answers(struct session *session, struct pdu *response, size_t most);

/* Returns 0 in the full feature phase. */
int session_login(struct session *session);

int session_run_command(struct session *session, const struct pdu *request);
