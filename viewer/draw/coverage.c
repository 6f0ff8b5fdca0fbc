#include "viewer/draw/coverage.h"

#include <math.h>

enum { BAND = 64 };

vw_coverage vw_coverage_make(uf_arena *arena, int width, int height)
{
    return (vw_coverage){UF_NEW(arena, uint64_t, (size_t)width * (size_t)(height / BAND + 1)),
                         width, height};
}

void vw_coverage_add(vw_coverage *coverage, vw_rect r)
{
    if (r.x1 < 0 || r.y1 < 0)
        return;
    r = vw_clip(r, (vw_rect){0, 0, coverage->width, coverage->height});
    int x0 = (int)r.x0, x1 = UF_MIN(UF_MAX((int)r.x1, x0 + 1), coverage->width);
    int y0 = (int)r.y0, y1 = UF_MIN(UF_MAX((int)r.y1, y0 + 1), coverage->height);
    for (int y = y0; y < y1; y = (y / BAND + 1) * BAND) {
        int count = UF_MIN(y1 - y, BAND - y % BAND);
        uint64_t bits = UINT64_MAX >> (BAND - count) << y % BAND;
        uint64_t *words = coverage->words + (size_t)(y / BAND) * (size_t)coverage->width;
        for (int x = x0; x < x1; x++)
            words[x] |= bits;
    }
}

void vw_coverage_paint(const vw_coverage *coverage, vw_canvas *canvas, vw_point at, vw_color color)
{
    int left = (int)lround(at.x * canvas->scale), top = (int)lround(at.y * canvas->scale);
    int x0 = UF_MAX(canvas->clip.x0 - left, 0),
        x1 = UF_MIN(canvas->clip.x1 - left, coverage->width);
    int y0 = UF_MAX(canvas->clip.y0 - top, 0), y1 = UF_MIN(canvas->clip.y1 - top, coverage->height);
    for (int y = y0; y < y1; y++) {
        const uint64_t *words = coverage->words + (size_t)(y / BAND) * (size_t)coverage->width;
        uint32_t *row = canvas->pixels + (size_t)(top + y) * (size_t)canvas->width + left;
        for (int x = x0; x < x1; x++) {
            uint32_t mask = -(uint32_t)(words[x] >> y % BAND & 1);
            row[x] = (row[x] & ~mask) | (color & mask);
        }
    }
}
