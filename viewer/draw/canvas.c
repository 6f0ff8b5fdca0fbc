#include "viewer/draw/canvas.h"

#include "core/base/alloc.h"
#include "core/os/file.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>

typedef struct vw_pixels pixels;

// Far outside any canvas, and safe to add up as an int.
static const double late_read = 1 << 24;

void vw_canvas_resize(vw_canvas *canvas, int width, int height, double scale)
{
    free(canvas->pixels);
    *canvas = (vw_canvas){uf_alloc((size_t)width * (size_t)height, sizeof *canvas->pixels),
                          width,
                          height,
                          scale,
                          {0, 0, width, height}};
}

void vw_canvas_free(vw_canvas *canvas)
{
    free(canvas->pixels);
    *canvas = (vw_canvas){0};
}

vw_rect vw_canvas_bounds(const vw_canvas *canvas)
{
    return (vw_rect){0, 0, canvas->width / canvas->scale, canvas->height / canvas->scale};
}

static int snap(const vw_canvas *canvas, double points)
{
    return (int)(vw_clamp(points * canvas->scale, -late_read, late_read) + late_read + 0.5) -
           (int)late_read;
}

static pixels snap_rect(const vw_canvas *canvas, vw_rect r)
{
    pixels p = {snap(canvas, r.x0), snap(canvas, r.y0), snap(canvas, r.x1), snap(canvas, r.y1)};
    return (pixels){p.x0, p.y0, UF_MAX(p.x1, p.x0 + 1), UF_MAX(p.y1, p.y0 + 1)};
}

static pixels common(pixels a, pixels b)
{
    return (pixels){UF_MAX(a.x0, b.x0), UF_MAX(a.y0, b.y0), UF_MIN(a.x1, b.x1), UF_MIN(a.y1, b.y1)};
}

void vw_canvas_clip(vw_canvas *canvas, vw_rect limit)
{
    canvas->clip = common(snap_rect(canvas, limit), (pixels){0, 0, canvas->width, canvas->height});
}

bool vw_canvas_save(const vw_canvas *canvas, const char *path, uf_error *error)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = (png_uint_32)canvas->width,
                       .height = (png_uint_32)canvas->height,
                       .format = PNG_FORMAT_RGB};
    size_t count = (size_t)canvas->width * (size_t)canvas->height;
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    uint8_t *rgb = uf_alloc(count, 3), *file = uf_alloc(size, 1);
    for (size_t i = 0; i < count * 3; i++)
        rgb[i] = (uint8_t)(canvas->pixels[i / 3] >> (16 - i % 3 * 8));
    bool ok = png_image_write_to_memory(&image, file, &size, 0, rgb, 0, NULL)
                  ? uf_write_file(path, file, size, error)
                  : uf_fail(error, UF_BAD_INPUT, "cannot encode %s: %s", path, image.message);
    free(rgb);
    free(file);
    return ok;
}

static uint32_t *row_at(const vw_canvas *canvas, int y)
{
    return canvas->pixels + (size_t)y * (size_t)canvas->width;
}

// `weight` runs from 0 to 256.
static uint32_t mix(uint32_t under, vw_color over, uint32_t weight)
{
    uint32_t outer = (over & 0xff00ff) * weight + (under & 0xff00ff) * (256 - weight);
    uint32_t green = (over & 0xff00) * weight + (under & 0xff00) * (256 - weight);
    return 0xff000000 | (outer >> 8 & 0xff00ff) | (green >> 8 & 0xff00);
}

static uint32_t weight_of(vw_color color, double coverage)
{
    return (uint32_t)((color >> 24) * vw_clamp(coverage, 0, 1) * (256.0 / 255) + 0.5);
}

static void fill_pixels(vw_canvas *canvas, pixels p, vw_color color)
{
    p = common(p, canvas->clip);
    uint32_t weight = (color >> 24) + (color >> 31);
    for (int y = p.y0; weight && p.x0 < p.x1 && y < p.y1; y++) {
        uint32_t *row = row_at(canvas, y);
        if (weight < 256)
            for (int x = p.x0; x < p.x1; x++)
                row[x] = mix(row[x], color, weight);
        else if (y > p.y0 && p.x1 - p.x0 > 8)
            memcpy(row + p.x0, row_at(canvas, p.y0) + p.x0, (size_t)(p.x1 - p.x0) * sizeof *row);
        else
            for (int x = p.x0; x < p.x1; x++)
                row[x] = color;
    }
}

void vw_fill(vw_canvas *canvas, vw_rect r, vw_color color)
{
    fill_pixels(canvas, snap_rect(canvas, r), color);
}

// How far the pixel at (x, y) of a tile is from the pattern's ink.
static double pattern_distance(vw_pattern pattern, int x, int y, int period)
{
    double rising = fabs(remainder(x + y, period)) * sqrt(0.5);
    double falling = fabs(remainder(x - y, period)) * sqrt(0.5);
    switch (pattern) {
    case VW_DOTS:
        return hypot(remainder(x, period), remainder(y, period)) * 0.7;
    case VW_LINES:
        return fabs(remainder(y, period));
    case VW_DIAGONAL:
        return rising;
    default:
        return fmin(rising, falling);
    }
}

void vw_hatch(vw_canvas *canvas, vw_rect r, vw_pattern pattern, vw_color color)
{
    enum { LARGEST = 64 };
    static const double periods[] = {
        [VW_DOTS] = 5, [VW_LINES] = 4, [VW_DIAGONAL] = 7, [VW_CROSS] = 9};
    pixels p = common(snap_rect(canvas, r), canvas->clip);
    int period = (int)vw_clamp(snap(canvas, periods[pattern]), 2, LARGEST);
    for (int first = p.y0; p.x0 < p.x1 && first < UF_MIN(p.y1, p.y0 + period); first++) {
        for (int left = p.x0; left < UF_MIN(p.x1, p.x0 + period); left++) {
            double distance = pattern_distance(pattern, left, first, period);
            uint32_t weight = weight_of(color, canvas->scale / 2 + 0.5 - distance);
            for (int y = first; weight && y < p.y1; y += period) {
                uint32_t *row = row_at(canvas, y);
                for (int x = left; x < p.x1; x += period)
                    row[x] = mix(row[x], color, weight);
            }
        }
    }
}

static void dashed(vw_canvas *canvas, pixels edge, bool across, int dash, vw_color color)
{
    if (!dash) {
        fill_pixels(canvas, edge, color);
        return;
    }
    pixels seen = common(edge, canvas->clip);
    int period = dash + (dash * 2 + 2) / 3;
    int start =
        across ? seen.x0 - (seen.x0 - edge.x0) % period : seen.y0 - (seen.y0 - edge.y0) % period;
    for (int at = start; at < (across ? seen.x1 : seen.y1); at += period) {
        pixels piece = across ? (pixels){at, edge.y0, at + dash, edge.y1}
                              : (pixels){edge.x0, at, edge.x1, at + dash};
        fill_pixels(canvas, common(piece, edge), color);
    }
}

void vw_outline(vw_canvas *canvas, vw_rect r, double width, double dash, vw_color color)
{
    pixels p = snap_rect(canvas, r);
    int w = UF_MAX(1, (int)(width * canvas->scale)), d = snap(canvas, dash);
    if (p.x1 - p.x0 <= 2 * w || p.y1 - p.y0 <= 2 * w) {
        dashed(canvas, p, p.x1 - p.x0 > p.y1 - p.y0, d, color);
        return;
    }
    dashed(canvas, (pixels){p.x0, p.y0, p.x1, p.y0 + w}, true, d, color);
    dashed(canvas, (pixels){p.x0, p.y1 - w, p.x1, p.y1}, true, d, color);
    dashed(canvas, (pixels){p.x0, p.y0 + w, p.x0 + w, p.y1 - w}, false, d, color);
    dashed(canvas, (pixels){p.x1 - w, p.y0 + w, p.x1, p.y1 - w}, false, d, color);
}

void vw_paste(vw_canvas *canvas, vw_point at, const vw_canvas *picture)
{
    int left = snap(canvas, at.x), top = snap(canvas, at.y);
    pixels p =
        common((pixels){left, top, left + picture->width, top + picture->height}, canvas->clip);
    for (int y = p.y0; p.x0 < p.x1 && y < p.y1; y++)
        memcpy(row_at(canvas, y) + p.x0, row_at(picture, y - top) + (p.x0 - left),
               (size_t)(p.x1 - p.x0) * sizeof *canvas->pixels);
}

void vw_rounded(vw_canvas *canvas, vw_rect r, double radius, vw_color color)
{
    pixels whole = snap_rect(canvas, r), seen = common(whole, canvas->clip);
    double curve =
        fmin(radius * canvas->scale, UF_MIN(whole.x1 - whole.x0, whole.y1 - whole.y0) / 2.0);
    vw_rect core = vw_inset((vw_rect){whole.x0, whole.y0, whole.x1, whole.y1}, curve, curve);
    for (int y = seen.y0; y < seen.y1; y++) {
        bool straight = y + 0.5 >= core.y0 && y + 0.5 <= core.y1;
        if (straight)
            fill_pixels(canvas, (pixels){seen.x0, y, seen.x1, y + 1}, color);
        for (int x = seen.x0; !straight && x < seen.x1; x++) {
            vw_point near = vw_nearest(core, (vw_point){x + 0.5, y + 0.5});
            double dx = near.x - x - 0.5, dy = near.y - y - 0.5;
            uint32_t *pixel = row_at(canvas, y) + x;
            *pixel = mix(*pixel, color, weight_of(color, curve + 0.5 - sqrt(dx * dx + dy * dy)));
        }
    }
}

void vw_disc(vw_canvas *canvas, vw_point center, double radius, vw_color color)
{
    int cx = snap(canvas, center.x - 0.5), cy = snap(canvas, center.y - 0.5);
    int side = snap(canvas, radius) + 1;
    pixels p = common((pixels){cx - side, cy - side, cx + side + 1, cy + side + 1}, canvas->clip);
    for (int y = p.y0; y < p.y1; y++) {
        uint32_t *row = row_at(canvas, y);
        for (int x = p.x0; x < p.x1; x++) {
            double distance = sqrt((x - cx) * (x - cx) + (y - cy) * (y - cy));
            row[x] = mix(row[x], color, weight_of(color, radius * canvas->scale + 0.5 - distance));
        }
    }
}

// A stroke in pixels, whose half width changes evenly from one end to the other.
typedef struct stroke {
    vw_point from, along; // `along` has length 1
    double length, first, last, dash;
} stroke;

static double stroke_coverage(const stroke *s, double x, double y)
{
    double dx = x - s->from.x, dy = y - s->from.y;
    double at = dx * s->along.x + dy * s->along.y, off = fabs(dx * s->along.y - dy * s->along.x);
    double coverage = s->first + (s->last - s->first) * at / s->length + 0.5 - off;
    if (coverage <= 0)
        return 0;
    coverage = fmin(coverage, fmin(at, s->length - at) + 0.5);
    return s->dash ? fmin(coverage, s->dash / 2 + 0.5 - fabs(remainder(at, s->dash * 1.7)))
                   : coverage;
}

static void draw_stroke(vw_canvas *canvas, vw_point from, vw_point to, double first, double last,
                        double dash, vw_color color)
{
    double k = canvas->scale, length = hypot(to.x - from.x, to.y - from.y);
    if (length < 1e-3)
        return;
    stroke s = {{from.x * k, from.y * k},
                {(to.x - from.x) / length, (to.y - from.y) / length},
                length * k,
                first * k / 2,
                last * k / 2,
                dash * k};
    double margin = fmax(first, last) / 2 + 1;
    vw_rect box = {fmin(from.x, to.x), fmin(from.y, to.y), fmax(from.x, to.x), fmax(from.y, to.y)};
    pixels p = common(snap_rect(canvas, vw_inset(box, -margin, -margin)), canvas->clip);
    for (int y = p.y0; p.x0 < p.x1 && y < p.y1; y++) {
        double left = p.x0, right = p.x1;
        if (fabs(s.along.y) > 1e-6) {
            double middle = s.from.x + (y + 0.5 - s.from.y) * s.along.x / s.along.y;
            left = vw_clamp(middle - margin * k / fabs(s.along.y), p.x0, p.x1);
            right = vw_clamp(middle + margin * k / fabs(s.along.y), p.x0, p.x1);
        }
        uint32_t *row = row_at(canvas, y);
        for (int x = (int)left; x < right; x++)
            row[x] = mix(row[x], color, weight_of(color, stroke_coverage(&s, x + 0.5, y + 0.5)));
    }
}

void vw_line(vw_canvas *canvas, vw_point from, vw_point to, double width, double dash,
             vw_color color)
{
    draw_stroke(canvas, from, to, width, width, dash, color);
}

void vw_arrow(vw_canvas *canvas, vw_point from, vw_point to, double width, double dash,
              vw_color color)
{
    double length = hypot(to.x - from.x, to.y - from.y), head = fmin(4 + 3 * width, length);
    if (length < 1)
        return;
    vw_point neck = {to.x - (to.x - from.x) * head / length,
                     to.y - (to.y - from.y) * head / length};
    draw_stroke(canvas, neck, from, width, width, dash, color);
    draw_stroke(canvas, neck, to, head * 0.85, 0, 0, color);
}

void vw_stencil(vw_canvas *canvas, vw_point at, const uint8_t *mask, int width, int height,
                vw_color color)
{
    int left = snap(canvas, at.x), top = snap(canvas, at.y);
    pixels p = common((pixels){left, top, left + width, top + height}, canvas->clip);
    for (int y = p.y0; y < p.y1; y++) {
        uint32_t *row = row_at(canvas, y);
        const uint8_t *coverage = mask + (size_t)(y - top) * (size_t)width;
        for (int x = p.x0; x < p.x1; x++)
            if (coverage[x - left])
                row[x] = mix(row[x], color, (coverage[x - left] + 1U) * ((color >> 24) + 1) >> 8);
    }
}
