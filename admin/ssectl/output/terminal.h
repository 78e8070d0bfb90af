/* The terminal of a full-screen program: reads keys, reports the size, and restores the
 * settings. */
#pragma once

#include "admin/ssectl/output/canvas.h"

#include <signal.h>
#include <termios.h>

enum terminal_key {
    KEY_NONE = 0x100, /* lower values are ordinary characters */
    KEY_UP,
    KEY_DOWN,
    KEY_PAGE_UP,
    KEY_PAGE_DOWN,
    KEY_HOME,
    KEY_END,
};

struct terminal {
    int key_fd;    /* poll this for keys; -1 if standard input is not a terminal */
    int signal_fd; /* poll this for signals */
    struct termios original;
    sigset_t original_mask;
};

/* Switches to the alternate screen. Returns false, with errno set, on failure. */
bool terminal_open(struct terminal *terminal);
void terminal_close(struct terminal *terminal);

/* Handles one pending signal, such as a resize or Ctrl-Z. Returns false if the signal asks the
 * program to exit. */
bool terminal_handle_signal(struct terminal *terminal);

/* Removes one key from the start of `input`, which must not be empty, and returns it. */
int terminal_take_key(struct text *input);

void terminal_size(size_t *width, size_t *height);

/* Replaces the screen with the canvas's first `height` lines, and empties the canvas. */
void terminal_show(struct canvas *canvas, size_t height);
