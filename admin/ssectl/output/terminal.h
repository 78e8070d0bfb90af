/* A full-screen program's hold on the terminal: keys, size, and putting things back. */
#pragma once

#include "admin/ssectl/output/canvas.h"

#include <signal.h>
#include <termios.h>

enum terminal_key {
    KEY_NONE = 0x100, /* lower values are the characters themselves */
    KEY_UP,
    KEY_DOWN,
    KEY_PAGE_UP,
    KEY_PAGE_DOWN,
    KEY_HOME,
    KEY_END,
};

struct terminal {
    int key_fd;    /* poll it; -1 if standard input is no terminal */
    int signal_fd; /* poll it too */
    struct termios original;
    sigset_t original_mask;
};

/* Switches to the alternate screen. False, with errno set, if it cannot. */
bool terminal_open(struct terminal *terminal);
void terminal_close(struct terminal *terminal);

/* Deals with a signal: a new size, Ctrl-Z or continuing. False if it asks the program to end. */
bool terminal_take_signal(struct terminal *terminal);

/* Takes one key from the start of `input`, which is not empty. */
int terminal_take_key(struct text *input);

void terminal_size(size_t *width, size_t *height);

/* Replaces the screen with the canvas's first `height` lines, and empties the canvas. */
void terminal_show(struct canvas *canvas, size_t height);
