#include "viewer/draw/text.h"

#include "core/base/containers.h"
#include "core/base/hash.h"
#include "core/base/text.h"

#include <SDL_ttf.h>
#include <fontconfig/fontconfig.h>
#include <math.h>
#include <string.h>

// No window shows more bytes on a line, and a name in a trace may have millions.
enum { LONGEST_LINE = 640, CACHE_LIMIT = 8192 };

static const struct {
    const char *pattern;
    double size, line;
} styles[VW_FONT_COUNT] = {
    [VW_TINY] = {"sans-serif:semicondensed", 9.5, 9},
    [VW_SMALL] = {"sans-serif:semicondensed", 11.5, 14},
    [VW_SMALL_BOLD] = {"sans-serif:semicondensed:bold", 11.5, 14},
    [VW_BODY] = {"sans-serif:semicondensed", 13, 17},
    [VW_BOLD] = {"sans-serif:semicondensed:bold", 13, 17},
    [VW_LEAD] = {"sans-serif:semicondensed", 16, 21},
    [VW_MONO] = {"monospace", 10.5, 14},
};

typedef struct shaped {
    uint64_t key;
    int width, height;
    uint8_t *mask; // once it has been drawn
} shaped;

struct vw_fonts {
    TTF_Font *faces[VW_FONT_COUNT];
    double scale;
    shaped *cache;
};

static TTF_Font *open_face(FcConfig *config, vw_font font, double scale)
{
    FcPattern *wanted = FcNameParse((const FcChar8 *)styles[font].pattern);
    FcConfigSubstitute(config, wanted, FcMatchPattern);
    FcDefaultSubstitute(wanted);
    FcResult result;
    FcPattern *found = FcFontMatch(config, wanted, &result);
    FcChar8 *file;
    int index = 0;
    TTF_Font *face = NULL;
    if (found && FcPatternGetString(found, FC_FILE, 0, &file) == FcResultMatch) {
        FcPatternGetInteger(found, FC_INDEX, 0, &index);
        // Sizes are whole numbers here; the resolution carries the fraction.
        unsigned dpi = (unsigned)lround(styles[font].size * scale * 72 / 4);
        face = TTF_OpenFontIndexDPI((const char *)file, 4, index, dpi, dpi);
    }
    if (face)
        TTF_SetFontHinting(face, TTF_HINTING_LIGHT_SUBPIXEL);
    if (found)
        FcPatternDestroy(found);
    FcPatternDestroy(wanted);
    return face;
}

vw_fonts *vw_fonts_open(double scale, uf_error *error)
{
    vw_fonts *fonts = uf_alloc(1, sizeof *fonts);
    fonts->scale = scale;
    bool ok = TTF_Init() == 0;
    for (vw_font font = 0; ok && font < VW_FONT_COUNT; font++) {
        fonts->faces[font] = open_face(NULL, font, scale);
        ok = fonts->faces[font] != NULL;
    }
    FcFini();
    if (ok)
        return fonts;
    uf_error_set(error, UF_CANNOT_RUN,
                 "fontconfig finds no usable font; install one, such as fonts-dejavu-core");
    vw_fonts_close(fonts);
    return NULL;
}

static void forget(vw_fonts *fonts)
{
    for (size_t i = 0; i < hmlenu(fonts->cache); i++)
        free(fonts->cache[i].mask);
    hmfree(fonts->cache);
}

void vw_fonts_close(vw_fonts *fonts)
{
    if (!fonts)
        return;
    forget(fonts);
    for (vw_font font = 0; font < VW_FONT_COUNT; font++)
        TTF_CloseFont(fonts->faces[font]);
    TTF_Quit();
    free(fonts);
}

double vw_line_height(vw_font font)
{
    return styles[font].line;
}

// The largest length up to `length` that does not split a character.
static size_t whole_characters(const char *text, size_t length)
{
    while (length && (text[length] & 0xc0) == 0x80)
        length--;
    return length;
}

static size_t line_length(const char *text)
{
    return whole_characters(text, uf_length_within(text, LONGEST_LINE));
}

static void render(TTF_Font *face, const char *line, shaped *entry)
{
    SDL_Surface *surface = TTF_RenderUTF8_Blended(face, line, (SDL_Color){255, 255, 255, 255});
    if (!surface)
        return;
    entry->mask = uf_alloc((size_t)entry->width, (size_t)entry->height);
    for (int y = 0; y < UF_MIN(entry->height, surface->h); y++) {
        const uint32_t *row = (const uint32_t *)surface->pixels + y * (surface->pitch / 4);
        for (int x = 0; x < UF_MIN(entry->width, surface->w); x++)
            entry->mask[y * entry->width + x] = (uint8_t)(row[x] >> 24);
    }
    SDL_FreeSurface(surface);
}

static const shaped *shape(vw_fonts *fonts, vw_font font, const char *text, size_t length,
                           bool to_draw)
{
    uint64_t key = uf_hash_more(font, text, length);
    shaped *entry = hmgetp_null(fonts->cache, key);
    if (entry && (entry->mask || !to_draw))
        return entry;
    char line[LONGEST_LINE + 1] = "";
    memcpy(line, text, length);
    if (!entry) {
        if (hmlenu(fonts->cache) >= CACHE_LIMIT)
            forget(fonts);
        shaped fresh = {.key = key};
        TTF_SizeUTF8(fonts->faces[font], line, &fresh.width, &fresh.height);
        hmputs(fonts->cache, fresh);
        entry = hmgetp(fonts->cache, key);
    }
    if (to_draw)
        render(fonts->faces[font], line, entry);
    return entry;
}

static double width_of(vw_fonts *fonts, vw_font font, const char *text, size_t length)
{
    return shape(fonts, font, text, length, false)->width / fonts->scale;
}

double vw_text_width(vw_fonts *fonts, vw_font font, const char *text)
{
    return width_of(fonts, font, text, line_length(text));
}

void vw_text_draw(vw_fonts *fonts, vw_canvas *canvas, vw_font font, vw_point at, const char *text,
                  vw_color color)
{
    const shaped *entry = shape(fonts, font, text, line_length(text), true);
    double baseline = (styles[font].line + styles[font].size * 0.7) / 2;
    at.y += baseline - TTF_FontAscent(fonts->faces[font]) / fonts->scale;
    if (entry->mask)
        vw_stencil(canvas, at, entry->mask, entry->width, entry->height, color);
}

// How many bytes of `text` fit.
static size_t fitting(vw_fonts *fonts, vw_font font, const char *text, double width)
{
    size_t low = 0, high = line_length(text);
    if (width_of(fonts, font, text, high) <= width)
        return high;
    while (low + 1 < high) {
        size_t middle = (low + high) / 2;
        if (width_of(fonts, font, text, whole_characters(text, middle)) <= width)
            low = middle;
        else
            high = middle;
    }
    return whole_characters(text, low);
}

const char *vw_text_fit(vw_fonts *fonts, uf_arena *arena, vw_font font, const char *text,
                        double width)
{
    if (!text[line_length(text)] && vw_text_width(fonts, font, text) <= width)
        return text;
    size_t length = fitting(fonts, font, text, width - vw_text_width(fonts, font, "…") - 1);
    return length ? uf_arena_printf(arena, "%.*s…", (int)length, text) : "";
}

const char **vw_text_wrap(vw_fonts *fonts, uf_arena *arena, vw_font font, const char *text,
                          double width, int limit)
{
    const char **lines = UF_NEW(arena, const char *, (size_t)limit + 1);
    for (int i = 0; i < limit && *text; i++) {
        size_t length = i + 1 < limit ? fitting(fonts, font, text, width) : 0, word = length;
        if (!length) {
            lines[i] = vw_text_fit(fonts, arena, font, text, width);
            break;
        }
        while (word && text[word] && text[word] != ' ')
            word--;
        length = word ? word : length;
        lines[i] = uf_arena_printf(arena, "%.*s", (int)length, text);
        text += length + strspn(text + length, " ");
    }
    return lines;
}
