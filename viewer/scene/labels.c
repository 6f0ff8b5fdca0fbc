#include "viewer/scene/labels.h"

#include "core/base/containers.h"

#include <math.h>

void vw_labels_clear(vw_labels *labels)
{
    arrclear(labels->taken);
    arrclear(labels->avoided);
}

void vw_labels_free(vw_labels *labels)
{
    arrfree(labels->taken);
    arrfree(labels->avoided);
}

void vw_labels_block(vw_labels *labels, vw_rect place)
{
    arrput(labels->taken, place);
}

void vw_labels_avoid(vw_labels *labels, vw_rect place)
{
    arrput(labels->avoided, place);
}

void vw_labels_line(vw_labels *labels, vw_point from, vw_point to)
{
    int pieces = (int)vw_clamp(fmin(fabs(to.x - from.x), fabs(to.y - from.y)) / 8, 1, 32);
    vw_point step = {(to.x - from.x) / pieces, (to.y - from.y) / pieces};
    for (int i = 0; i < pieces; i++) {
        double x = from.x + step.x * (i + 0.5), y = from.y + step.y * (i + 0.5);
        vw_labels_block(labels, vw_around((vw_point){x, y}, fabs(step.x) + 6, fabs(step.y) + 2));
    }
}

static const vw_rect *obstacle(const vw_labels *labels, vw_rect place)
{
    for (size_t i = arrlenu(labels->taken); i-- > 0;)
        if (vw_meet(labels->taken[i], place))
            return &labels->taken[i];
    return NULL;
}

bool vw_labels_take(vw_labels *labels, vw_rect place)
{
    if (obstacle(labels, place))
        return false;
    vw_labels_block(labels, place);
    return true;
}

bool vw_labels_inside(vw_labels *labels, vw_rect room, vw_point size, vw_rect *place)
{
    static const double lines[] = {0, -0.5, 0.5, -1, 1, -1.5, 1.5, -2, 2, -3, 3};
    for (size_t i = 0; i < UF_COUNT(lines); i++) {
        double y = vw_center(room).y - size.y / 2 + lines[i] * (size.y + 2);
        *place = (vw_rect){room.x0, y, room.x0 + size.x, y + size.y};
        while (vw_holds(room, *place)) {
            const vw_rect *other = obstacle(labels, *place);
            if (!other)
                return vw_labels_take(labels, *place);
            place->x0 = other->x1 + 4;
            place->x1 = place->x0 + size.x;
        }
    }
    return false;
}

static bool crosses(vw_point from, vw_point to, vw_rect r)
{
    for (int i = 1; i < 16; i++)
        if (vw_contains(r, (vw_point){from.x + (to.x - from.x) * i / 16,
                                      from.y + (to.y - from.y) * i / 16}))
            return true;
    return false;
}

// In points of leader line. A short upright leader that crosses nothing is best.
static double cost(const vw_labels *labels, vw_rect place, vw_point target)
{
    vw_point start = vw_nearest(vw_inset(place, 12, 0), target);
    double dx = fabs(start.x - target.x), dy = fabs(start.y - target.y);
    double total = fabs(hypot(dx, dy) - 22) + dx / 2 + fabs(vw_center(place).x - target.x) / 20;
    for (size_t i = 0; i < arrlenu(labels->avoided); i++) {
        vw_rect covered = vw_clip(labels->avoided[i], vw_inset(place, -6, -6));
        total += vw_width(covered) * vw_height(covered) / 25;
    }
    for (size_t i = 0; i < arrlenu(labels->taken); i++)
        if (!vw_contains(vw_inset(labels->taken[i], -8, -8), target) &&
            crosses(start, target, labels->taken[i]))
            total += 150;
    return total;
}

bool vw_labels_beside(vw_labels *labels, vw_rect room, vw_point target, vw_point size,
                      vw_rect *place)
{
    enum { COLUMNS = 24, ROWS = 32 };
    double best = INFINITY;
    vw_point play = {vw_width(room) - size.x, vw_height(room) - size.y};
    for (int i = 0; play.x >= 0 && play.y >= 0 && i < (COLUMNS + 1) * (ROWS + 1); i++) {
        int column = i % (COLUMNS + 1), row = i / (COLUMNS + 1);
        double x = round(room.x0 + play.x * column / COLUMNS);
        double y = round(room.y0 + play.y * row / ROWS);
        vw_rect trial = {x, y, x + size.x, y + size.y};
        vw_point near = vw_nearest(trial, target);
        double distance = hypot(near.x - target.x, near.y - target.y);
        if (distance < 10 || distance - 22 > best || obstacle(labels, vw_inset(trial, -4, -4)))
            continue;
        double price = cost(labels, trial, target);
        if (price < best) {
            best = price;
            *place = trial;
        }
    }
    return isfinite(best) && vw_labels_take(labels, *place);
}
