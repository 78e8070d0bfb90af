/* Switches the terminal in and out of full-screen mode, and decodes its keys and signals. */
#include "admin/ssectl/output/terminal.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* ENTER switches to the alternate screen, hides the cursor, and turns off line wrapping in case the
 * terminal draws a character wider than we measured it. LEAVE undoes all three. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

static void enter_full_screen(const struct terminal *terminal)
{
    struct termios raw = terminal->original;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    raw.c_cc[VMIN] = 1;
    raw.c_cc[VTIME] = 0;
    if (terminal->key_fd >= 0)
        (void)tcsetattr(terminal->key_fd, TCSANOW, &raw);
    (void)fputs(ENTER, stdout);
}

static void leave_full_screen(const struct terminal *terminal)
{
    (void)fputs(LEAVE, stdout);
    (void)fflush(stdout);
    if (terminal->key_fd >= 0)
        (void)tcsetattr(terminal->key_fd, TCSANOW, &terminal->original);
}

bool terminal_open(struct terminal *terminal)
{
    static const int wanted[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH, SIGTSTP};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        sigaddset(&signals, wanted[i]);
    terminal->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (terminal->signal_fd < 0)
        return false;
    (void)sigprocmask(SIG_BLOCK, &signals, &terminal->original_mask);
    terminal->key_fd = tcgetattr(STDIN_FILENO, &terminal->original) == 0 ? STDIN_FILENO : -1;
    enter_full_screen(terminal);
    return true;
}

void terminal_close(struct terminal *terminal)
{
    leave_full_screen(terminal);
    close(terminal->signal_fd);
    (void)sigprocmask(SIG_SETMASK, &terminal->original_mask, NULL);
}

bool terminal_handle_signal(struct terminal *terminal)
{
    struct signalfd_siginfo info;
    if (read(terminal->signal_fd, &info, sizeof info) != sizeof info || info.ssi_signo == SIGWINCH)
        return true;
    if (info.ssi_signo != SIGTSTP)
        return false;

    /* SIGTSTP is blocked, so the process stops when it is unblocked, and continues from there. */
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    leave_full_screen(terminal);
    (void)raise(SIGTSTP);
    (void)sigprocmask(SIG_UNBLOCK, &stop, NULL);
    (void)sigprocmask(SIG_BLOCK, &stop, NULL);
    enter_full_screen(terminal);
    return true;
}

int terminal_take_key(struct text *input)
{
    static const struct {
        const char *ending;
        enum terminal_key key;
    } sequences[] = {
        {"A", KEY_UP},   {"B", KEY_DOWN},  {"5~", KEY_PAGE_UP}, {"6~", KEY_PAGE_DOWN},
        {"H", KEY_HOME}, {"1~", KEY_HOME}, {"F", KEY_END},      {"4~", KEY_END},
    };
    if (!text_starts_with(*input, TEXT("\033[")) && !text_starts_with(*input, TEXT("\033O"))) {
        int character = (unsigned char)input->bytes[0];
        *input = text_skip(*input, 1);
        return character;
    }
    struct text ending = {input->bytes + 2, 0};
    while (2 + ending.length < input->length && ending.bytes[ending.length++] < '@')
        continue;
    *input = text_skip(*input, 2 + ending.length);
    for (size_t i = 0; i < COUNT_OF(sequences); i++)
        if (text_equals(ending, text_from(sequences[i].ending)))
            return (int)sequences[i].key;
    return KEY_NONE;
}

void terminal_size(size_t *width, size_t *height)
{
    struct winsize size;
    bool known = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col && size.ws_row;
    *width = known ? size.ws_col : 80;
    *height = known ? size.ws_row : 24;
}

void terminal_show(struct canvas *canvas, size_t height)
{
    struct canvas screen = {0};
    struct text rest = buffer_text(&canvas->bytes);
    for (size_t row = 1; row <= height; row++) {
        struct text line;
        buffer_printf(&screen.bytes, "\033[%zuH\033[K", row);
        if (text_split(&rest, '\n', &line))
            buffer_append_text(&screen.bytes, line);
    }
    buffer_free(&canvas->bytes);
    canvas_print(&screen);
    (void)fflush(stdout);
}
