// Preloaded into the viewer: holds back the wake-ups that SDL sends itself over a second X11
// connection until that is closed, as a busy X server may.
#include <dlfcn.h>
#include <stddef.h>

typedef struct client_message {
    int type;
    unsigned long serial;
    int sent;
    void *display;
    unsigned long window, atom;
    int format;
} client_message;

int XSendEvent(void *display, unsigned long window, int propagate, long mask,
               client_message *event);
int XFlush(void *display);

static void *held_back;

int XSendEvent(void *display, unsigned long window, int propagate, long mask, client_message *event)
{
    enum { CLIENT_MESSAGE = 33, BYTES = 8 };
    if (event->type == CLIENT_MESSAGE && event->format == BYTES)
        held_back = display;
    __typeof__(&XSendEvent) next = (__typeof__(next))dlsym(RTLD_NEXT, "XSendEvent");
    return next(display, window, propagate, mask, event);
}

int XFlush(void *display)
{
    return display == held_back || ((__typeof__(&XFlush))dlsym(RTLD_NEXT, "XFlush"))(display);
}
