/* Puts the questions of --ask to the person through the client on stdio. */
#pragma once

#include "server.h"

/* Whether a client with these capabilities can show a form. */
bool client_can_ask(json_object *capabilities);
/* Sends the new questions, and takes back those that are no longer open. */
void elicitations_step(struct mcp_server *server);
/* Takes the client's response to elicitation/create. */
void elicitation_take_response(struct mcp_server *server, json_object *response);
/* Takes a call that repeats an earlier one with its requestState. */
void elicitation_resume_call(struct mcp_server *server, struct request *request,
                             json_object *params);
void elicitations_stop(struct mcp_server *server);
