// Letters and signs arrive as text, so that they are where the user's keyboard has them.
#include "core/base/containers.h"
#include "core/base/text.h"
#include "viewer/input/controls.h"

#include <inttypes.h>
#include <string.h>

static void step_graph(vw_view *view, int64_t by)
{
    uint64_t count = view->document.catalog->step_count;
    double index = vw_clamp((double)view->index + (double)by, 0, (double)count - 1);
    if (count && (uint64_t)index != view->index)
        vw_view_show_step(view, (uint64_t)index);
    else
        vw_view_notify(view, "This is the %s graph.", by > 0 ? "last" : "first");
}

static void step_highlight(vw_view *view, int by)
{
    int32_t count = (int32_t)arrlen(view->highlights);
    view->pinned = (vw_item){0};
    vw_view_probe(view, (vw_place){0});
    if (!count)
        vw_view_notify(view, "There is no finding.");
    else
        vw_view_show_highlight(view, view->highlight == VW_NONE && by < 0
                                         ? count - 1
                                         : (view->highlight + by + count) % count);
}

static void refit(vw_view *view)
{
    int32_t highlight = view->highlight;
    for (int32_t i = 0; highlight == VW_NONE && i < view->finding_count; i++)
        if (view->highlights[i].graph == view->step.number)
            highlight = i;
    vw_view_show_highlight(view, highlight);
}

static void copy(vw_view *view)
{
    uf_arena arena = {0};
    const vw_highlight *highlight = vw_view_highlight(view);
    const char *text = highlight
                           ? uf_arena_printf(&arena, "%s: graph %" PRIu64 ": %s\n", highlight->tag,
                                             highlight->graph, highlight->sentence)
                           : "";
    if (view->pinned.kind) {
        vw_description pinned = vw_describe(&arena, vw_view_scene(view), view->pinned);
        text = uf_arena_printf(&arena, "%s\n", pinned.title);
        for (int i = 0; i < pinned.count; i++)
            text = uf_arena_printf(&arena, "%s%s: %s\n", text, pinned.properties[i].label,
                                   pinned.properties[i].text);
    }
    vw_view_notify(view, "%s",
                   !*text                       ? "Pin something first."
                   : SDL_SetClipboardText(text) ? SDL_GetError()
                                                : "Copied.");
    uf_arena_free(&arena);
}

static void open_prompt(vw_view *view, vw_prompt prompt)
{
    view->prompt = prompt;
    view->typed[0] = '\0';
}

static void close_prompt(vw_view *view)
{
    open_prompt(view, VW_NO_PROMPT);
    vw_view_search(view, 0);
    view->notice[0] = '\0';
}

static void go_to_graph(vw_view *view)
{
    uf_error error = {0};
    uint64_t number = strtoull(view->typed, NULL, 10);
    bool given = view->typed[0];
    close_prompt(view);
    if (given && !vw_view_show_graph(view, number, &error))
        vw_view_notify(view, "%s", error.message);
}

static void prompt_key(vw_view *view, SDL_Keysym key)
{
    size_t length = strlen(view->typed);
    bool enter = key.sym == SDLK_RETURN || key.sym == SDLK_KP_ENTER;
    if (key.sym == SDLK_ESCAPE) {
        close_prompt(view);
    } else if (enter && view->prompt == VW_GO_TO) {
        go_to_graph(view);
    } else if (enter) {
        vw_view_search(view, key.mod & KMOD_SHIFT ? -1 : 1);
    } else if (key.sym == SDLK_BACKSPACE && length) {
        while (--length && (view->typed[length] & 0xc0) == 0x80)
            ;
        view->typed[length] = '\0';
        if (view->prompt == VW_SEARCH)
            vw_view_search(view, 0);
    }
}

static void prompt_text(vw_view *view, const char *text)
{
    size_t length = strlen(view->typed);
    if (length + strlen(text) >= sizeof view->typed ||
        (view->prompt == VW_GO_TO && text[strspn(text, "0123456789")]))
        return;
    memcpy(view->typed + length, text, strlen(text) + 1);
    if (view->prompt == VW_SEARCH)
        vw_view_search(view, 0);
}

static void zoom(vw_view *view, double time, double addresses)
{
    vw_rect map = view->panes.map;
    vw_camera_zoom(&view->camera, vw_contains(map, view->pointer) ? view->pointer : vw_center(map),
                   time, addresses);
}

void vw_handle_text(vw_controls *controls, const char *text)
{
    vw_view *view = controls->view;
    int letter = text[0] && !text[1] ? SDL_tolower(text[0]) : 0;
    if (view->prompt) {
        prompt_text(view, text);
        return;
    }
    if (SDL_GetModState() & KMOD_CTRL)
        return;
    view->help = letter == '?' && !view->help;
    switch (letter) {
    case '+':
    case '=':
    case '-':
        zoom(view, letter == '-' ? 1 / 1.5 : 1.5, 1);
        break;
    case '[':
    case ']':
        step_graph(view, letter == ']' ? 1 : -1);
        break;
    case 'n':
    case 'p':
        step_highlight(view, letter == 'n' ? 1 : -1);
        break;
    case 'w':
    case 'r':
        vw_view_follow(view, letter == 'w');
        break;
    case '/':
    case 'g':
        open_prompt(view, letter == '/' ? VW_SEARCH : VW_GO_TO);
        break;
    case 'f':
        vw_view_show_highlight(view, VW_NONE);
        break;
    case 'u':
        vw_view_flip(view);
        break;
    case 'l':
        vw_view_toggle_scale(view);
        break;
    case 'c':
        copy(view);
        break;
    default:
        controls->quit |= letter == 'q';
    }
}

static void control_key(vw_controls *controls, SDL_Keycode key)
{
    if (key == SDLK_PLUS || key == SDLK_EQUALS || key == SDLK_KP_PLUS)
        zoom(controls->view, 1, 1.5);
    else if (key == SDLK_MINUS || key == SDLK_KP_MINUS)
        zoom(controls->view, 1, 1 / 1.5);
    else if (key == SDLK_c)
        copy(controls->view);
    else if (key == SDLK_f)
        open_prompt(controls->view, VW_SEARCH);
    controls->quit |= key == SDLK_q || key == SDLK_w;
}

void vw_handle_key(vw_controls *controls, SDL_Keysym key)
{
    vw_view *view = controls->view;
    vw_point step = {vw_width(view->panes.map) / 8, vw_height(view->panes.map) / 8};
    if (view->prompt) {
        prompt_key(view, key);
        return;
    }
    switch (key.sym) {
    case SDLK_LEFT:
    case SDLK_RIGHT:
        vw_camera_drag(&view->camera, key.sym == SDLK_LEFT ? step.x : -step.x, 0);
        break;
    case SDLK_UP:
    case SDLK_DOWN:
        vw_camera_drag(&view->camera, 0, key.sym == SDLK_UP ? step.y : -step.y);
        break;
    case SDLK_PAGEUP:
    case SDLK_PAGEDOWN:
        step_graph(view, key.sym == SDLK_PAGEDOWN ? 1 : -1);
        break;
    case SDLK_HOME:
    case SDLK_END:
        step_graph(view, key.sym == SDLK_END ? INT64_MAX : -INT64_MAX);
        break;
    case SDLK_RETURN:
    case SDLK_KP_ENTER:
        refit(view);
        break;
    case SDLK_ESCAPE:
        view->pinned = view->help ? view->pinned : (vw_item){0};
        if (!view->help)
            vw_view_probe(view, (vw_place){0});
        view->help = false;
        break;
    default:
        if (key.mod & KMOD_CTRL)
            control_key(controls, key.sym);
    }
}
