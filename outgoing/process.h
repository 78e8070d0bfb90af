/* The outgoing process makes the broker's HTTP requests: for key sets, to auth.authorize_url, and
 * for webhooks. It has no configuration, keys or history, only the requests that the master sends
 * it. broker/outgoing/outgoing.h is the master's side. */
#pragma once

/* Serves the channel at CHANNEL_INHERITED_SIDE until it closes, and returns the exit status. */
int outgoing_main(void);
